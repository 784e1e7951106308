/** The sidebar. */

import type { Session } from '@jupyterlab/services';
import { LabIcon, VDomRenderer } from '@jupyterlab/ui-components';
import type { Message } from '@lumino/messaging';
import * as React from 'react';

import type { Actions } from '../actions';
import type { Doctor } from '../doctor';
import type { Notebooks } from '../notebooks';
import type { Repairs } from '../repairs';
import { Banner, RepairView } from './banner';
import { Comparison } from './comparison';
import { Findings } from './findings';
import { Kernels } from './kernels';
import { ActionButton } from './text';

export const NAME = 'GPU Doctor';

const chipIcon = new LabIcon({
  name: 'jupyter-gpu-doctor:chip',
  svgstr:
    '<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">' +
    '<path class="jp-icon3" fill="#616161" fill-rule="evenodd" d="M4 4h3V1h2v3h2V1h2v3h2V1h2v3h3v3' +
    'h3v2h-3v2h3v2h-3v2h3v2h-3v3h-3v3h-2v-3h-2v3h-2v-3H9v3H7v-3H4v-3H1v-2h3v-2H1v-2h3V9H1V7h3z' +
    'M6 6v12h12V6zM10.5 8h3v2.5H16v3h-2.5V16h-3v-2.5H8v-3h2.5z"/></svg>'
});

export class Panel extends VDomRenderer<Doctor> {
  constructor(
    doctor: Doctor,
    private readonly repairs: Repairs,
    private readonly actions: Actions,
    private readonly notebooks: Notebooks,
    private readonly open: (session: Session.IModel) => void
  ) {
    super(doctor);
    this.id = 'jupyter-gpu-doctor';
    this.title.icon = chipIcon;
    this.title.caption = NAME;
    this.addClass('jp-GpuDoctor');
    this.node.tabIndex = -1;
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', NAME);
  }

  protected onActivateRequest(): void {
    // The palette, as it closes, gives the focus back to where it was.
    requestAnimationFrame(() => this.node.focus({ preventScroll: true }));
  }

  protected onAfterAttach(message: Message): void {
    super.onAfterAttach(message);
    this.model.setVisible(this.isVisible);
  }

  protected onAfterShow(): void {
    this.model.setVisible(true);
    this.update();
  }

  protected onAfterHide(): void {
    this.model.setVisible(false);
  }

  protected onAfterDetach(): void {
    this.model.setVisible(false);
  }

  protected onUpdateRequest(message: Message): void {
    if (this.isVisible) {
      super.onUpdateRequest(message);
    }
  }

  protected render(): JSX.Element {
    const { model: doctor, actions } = this;
    const { session, kernel, result, report } = doctor;
    const time = result?.finished.toLocaleTimeString([], { timeStyle: 'short' });
    // A button that has done its job goes away, and the keyboard's focus must not go with it.
    const hadFocus = this.node.contains(document.activeElement);
    const keepFocus = () => {
      if (hadFocus && document.activeElement === document.body) {
        this.node.focus({ preventScroll: true });
      }
    };
    return (
      <div className="jp-GpuDoctor-content" data-state={doctor.state} ref={keepFocus}>
        <h2>{NAME}</h2>
        {session && (
          <p className="jp-GpuDoctor-subject">
            <b>{session.name}</b>
            {kernel && (
              <span className="jp-GpuDoctor-quiet">
                {' '}
                {doctor.listed?.display_name ?? session.kernelDisplayName}
                {doctor.busy && !doctor.checking && ', busy'}
              </span>
            )}
          </p>
        )}
        <div className="jp-GpuDoctor-actions">
          <ActionButton action={actions.check} />
          <ActionButton action={actions.deep} />
          <ActionButton action={actions.copy} />
          {doctor.canUndo && <ActionButton action={actions.undo} />}
        </div>
        <Banner doctor={doctor} />
        <RepairView repairs={this.repairs} />
        {report && (
          <>
            <Findings
              report={report}
              fix={doctor.canFix ? actions.fix : undefined}
              install={doctor.canInstall ? actions.install : undefined}
            />
            <p className="jp-GpuDoctor-quiet">
              Checked at {time}.{result?.since.cellRan && ' Cells have run since then.'}
            </p>
          </>
        )}
        <Comparison report={report} />
        <Kernels
          doctor={doctor}
          notebooks={this.notebooks}
          checkAll={actions['check-all']}
          open={this.open}
        />
      </div>
    );
  }
}
