/** The way in: one Diagnose button, under the last cell that failed with a GPU error. */

import type { CodeCell } from '@jupyterlab/cells';
import { ReactWidget } from '@jupyterlab/ui-components';
import type { PanelLayout } from '@lumino/widgets';
import * as React from 'react';

import type { Tab } from '../notebooks';
import { ActionButton } from './text';

export class Offers {
  private readonly shown = new Map<Tab, ReactWidget>();
  /** Off until the setting has been read. */
  private enabled = false;

  constructor(private readonly diagnose: (tab: Tab) => unknown) {}

  setEnabled(enabled: boolean): void {
    this.enabled = enabled;
    if (!enabled) {
      this.shown.forEach(offer => offer.dispose());
    }
  }

  async show(tab: Tab, cell: CodeCell): Promise<void> {
    await cell.ready; // a cell that has never been in view has no layout of its own yet
    if (!this.enabled || cell.isDisposed) {
      return;
    }
    const action = {
      label: 'Diagnose',
      caption:
        'Open GPU Doctor and check this kernel. Settings > GPU Doctor turns this button off.',
      enabled: () => true,
      run: () => this.diagnose(tab)
    };
    const offer = ReactWidget.create(
      <>
        <ActionButton action={action} primary />
        <span>This looks like a GPU error. GPU Doctor can look for the cause.</span>
      </>
    );
    offer.addClass('jp-GpuDoctor-offer');
    this.shown.get(tab)?.dispose();
    this.shown.set(tab, offer);
    (cell.layout as PanelLayout).addWidget(offer);

    // The offer goes with the error, or with the kernel that raised it.
    const { outputs } = cell.model;
    const withdraw = () => offer.dispose();
    const withdrawIfCleared = () => outputs.length || withdraw();
    outputs.changed.connect(withdrawIfCleared, offer);
    tab.sessionContext.kernelChanged.connect(withdraw, offer);
    offer.disposed.connect(() => this.shown.delete(tab));
  }
}
