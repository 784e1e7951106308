/** The status bar's item: the last verdict. It never starts a check by itself. */

import { VDomRenderer } from '@jupyterlab/ui-components';
import * as React from 'react';

import type { Doctor } from '../doctor';
import { Headline } from './text';

export class StatusItem extends VDomRenderer<Doctor> {
  constructor(
    doctor: Doctor,
    private readonly reveal: () => void
  ) {
    super(doctor);
    this.addClass('jp-mod-highlighted');
  }

  protected render(): JSX.Element {
    const { result, check } = this.model;
    return (
      <button
        className="jp-GpuDoctor-status jp-StatusBar-TextItem"
        title={result ? `At the last check: ${result.report.summary}` : 'Open GPU Doctor'}
        onClick={this.reveal}
      >
        {result ? (
          <Headline result={result} />
        ) : check?.running ? (
          'GPU: checking'
        ) : (
          'GPU: not checked'
        )}
      </button>
    );
  }
}
