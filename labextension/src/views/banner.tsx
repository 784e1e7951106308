/** The top of the panel: the verdict, or why there is none. */

import { Button, closeIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import type { Doctor, Obstacle } from '../doctor';
import type { Repairs } from '../repairs';
import { ActionButton, AdviceView, Commands, Headline, Notes } from './text';

const OBSTACLES: Record<Obstacle, [title: string, help: string]> = {
  'no-extension': [
    'GPU Doctor is not running in the Jupyter server',
    'If you have just installed GPU Doctor, restart the Jupyter server. If this message stays, run ' +
      'this command in the terminal that starts Jupyter, and restart the server again:'
  ],
  'no-server': ['The Jupyter server is out of reach', ''],
  'no-notebook': ['No notebook', 'Open a notebook or a console to see whether it can use the GPU.'],
  'no-kernel': ['No kernel', 'No kernel is running here. Choose one with Kernel > Change Kernel.'],
  starting: ['The kernel is starting', 'The check will begin when the kernel is ready.'],
  dead: [
    'The kernel has died',
    'Start a new one with Kernel > Change Kernel. If the new kernel dies too, look for the reason ' +
      "in the Jupyter server's log."
  ],
  disconnected: [
    'The kernel is out of reach',
    'This page has lost its connection to the kernel. Choose Kernel > Reconnect to Kernel.'
  ]
};

const BELIED =
  'The GPU worked at the last check, but a cell has failed with a GPU error since. Press Check.';
const BUSY = 'The kernel is busy. The full check will run as soon as the kernel is idle.';
const KEPT = 'The kernel could not be asked just now, so this result is from the check before.';

function Working({ children }: { children: string }): JSX.Element {
  return (
    <p>
      <span className="jp-GpuDoctor-spinner" aria-hidden /> {children}
    </p>
  );
}

function Message({ doctor }: { doctor: Doctor }): JSX.Element {
  const { obstacle, check, result } = doctor;
  if (obstacle) {
    const [title, help] = OBSTACLES[obstacle];
    return (
      <>
        <h3>{title}</h3>
        <p>{help || doctor.listingFailure?.message}</p>
        {obstacle === 'no-extension' && (
          <Commands lines={['jupyter server extension enable jupyter_gpu_doctor']} />
        )}
      </>
    );
  }
  if (check?.failure) {
    return (
      <>
        <h3>The check did not finish</h3>
        <p>{check.failure}</p>
      </>
    );
  }
  if (!result) {
    const deep = 'Trying a calculation on the GPU. This can take a few minutes…';
    return <Working>{check?.running?.deep ? deep : 'Checking…'}</Working>;
  }
  const isBelied = doctor.state !== result.report.verdict;
  return (
    <>
      <h3>
        <Headline result={result} />
      </h3>
      <p>{isBelied ? BELIED : result.report.summary}</p>
      {check?.kept && <p>{KEPT}</p>}
      {check?.provisional && doctor.busy && <p>{BUSY}</p>}
    </>
  );
}

export function Banner({ doctor }: { doctor: Doctor }): JSX.Element {
  return (
    <div className="jp-GpuDoctor-banner" role="status" data-verdict={doctor.result && doctor.state}>
      <Message doctor={doctor} />
    </div>
  );
}

export function RepairView({ repairs }: { repairs: Repairs }): JSX.Element {
  const { progress, summary, notes, lasting, offer } = repairs.current;
  const newKernel = {
    label: 'Start a new kernel',
    caption: 'Only a new kernel gets the change',
    enabled: () => true,
    run: () => repairs.acceptOffer()
  };
  // The empty region stays, so that a screen reader announces what appears in it.
  return (
    <div className="jp-GpuDoctor-repair" role="status">
      {progress && <Working>{progress}</Working>}
      {summary && (
        <>
          <Button minimal title="Dismiss" aria-label="Dismiss" onClick={() => repairs.dismiss()}>
            <closeIcon.react tag="span" />
          </Button>
          <p>{summary}</p>
          <Notes notes={notes ?? []} />
          {offer && <ActionButton action={newKernel} primary />}
          {lasting && (
            <details>
              <summary>Fix the cause for other kernels too</summary>
              <AdviceView label="Lasting fix" advice={lasting} />
            </details>
          )}
        </>
      )}
    </div>
  );
}
