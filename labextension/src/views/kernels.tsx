/** Every running kernel, with its last verdict. */

import type { Session } from '@jupyterlab/services';
import * as React from 'react';

import type { Action } from '../actions';
import type { RunningKernel } from '../api';
import { type Check, standing } from '../checks';
import type { Doctor } from '../doctor';
import { type Notebooks, titleOf } from '../notebooks';
import { ActionButton, Headline } from './text';

interface Props {
  doctor: Doctor;
  notebooks: Notebooks;
  checkAll: Action;
  open: (session: Session.IModel) => void;
}

function LastCheck({ check }: { check: Check | undefined }): JSX.Element {
  const result = check?.running ? undefined : standing(check);
  if (!result) {
    const words = check ? (check.failure ?? 'Checking…') : 'Not checked';
    return <div className="jp-GpuDoctor-quiet">{words}</div>;
  }
  const { verdict, summary, findings } = result.report;
  const cause = verdict === 'broken' ? findings[0]?.title : undefined;
  return (
    <div title={summary}>
      <Headline result={result} />
      {verdict !== 'ok' && `: ${cause ?? summary}`}
    </div>
  );
}

function KernelView(props: Props & { kernel: RunningKernel }): JSX.Element {
  const { kernel, doctor, notebooks, open } = props;
  const sessions = notebooks.on(kernel.id);
  return (
    <li aria-current={kernel.id === doctor.kernel?.id}>
      {sessions.map(session => (
        <button
          key={session.id}
          className="jp-GpuDoctor-link"
          title="Open"
          onClick={() => open(session)}
        >
          {titleOf(session)}
        </button>
      ))}
      <div className="jp-GpuDoctor-quiet">
        {kernel.display_name}
        {!sessions.length && `, with no notebook (kernel ${kernel.id.slice(0, 8)})`}
      </div>
      <LastCheck check={doctor.checks.get(kernel.id)} />
    </li>
  );
}

export function Kernels(props: Props): JSX.Element | null {
  const kernels = props.doctor.listing?.kernels;
  return kernels?.length ? (
    <details className="jp-GpuDoctor-section jp-GpuDoctor-kernels" open>
      <summary>Running kernels ({kernels.length})</summary>
      <ul>
        {kernels.map(kernel => (
          <KernelView key={kernel.id} kernel={kernel} {...props} />
        ))}
      </ul>
      <ActionButton action={props.checkAll} />
    </details>
  ) : null;
}
