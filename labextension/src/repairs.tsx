/** Fix and Undo: show the change, ask, make it, and give the notebook a new kernel. */

import { Dialog, type ISessionContext, showDialog } from '@jupyterlab/apputils';
import type { KernelMessage } from '@jupyterlab/services';
import * as React from 'react';

import { explain, type RepairResult } from './api';
import type { Doctor } from './doctor';
import { type Notebooks, titleOf } from './notebooks';
import type { Advice } from './report';
import { Diff } from './views/text';

export interface Repair {
  /** What is going on, while it lasts. */
  progress?: string;
  summary?: string;
  notes?: string[];
  lasting?: Advice | null;
  /** A kernelspec to start, where the notebook's kernel does not have the change yet. */
  offer?: string;
  /** It says that the GPU works now. */
  cured?: boolean;
}

const WORDING = {
  fix: {
    question: 'Fix this kernel?',
    consent: 'Fix and start a new kernel',
    working: 'Trying the fix in a fresh kernel. This can take a minute…'
  },
  install: {
    question: "Change the packages in this kernel's environment?",
    consent: 'Install and start a new kernel',
    working: 'Installing the packages. This can take several minutes…'
  }
};
const MADE_BEFORE =
  'An earlier fix cures this fault, but the running kernel was started without that fix.';
const KERNEL_KEPT =
  'You went on working meanwhile, so your kernel was left running. Only a new kernel gets the fix.';
const STILL_FIXED = 'The running kernel still has the fix. A new kernel will start without it.';
const NEW_KERNEL = 'Start a new kernel';
const NAMES = new Intl.ListFormat('en');
const PROGRESS_INTERVAL = 1000;

async function confirm(title: string, body: React.ReactNode, label: string): Promise<boolean> {
  const { button } = await showDialog({
    title,
    body: <div className="jp-GpuDoctor-dialog">{body}</div>,
    buttons: [Dialog.cancelButton(), Dialog.warnButton({ label })],
    defaultButton: 0
  });
  return button.accept;
}

export class Repairs {
  // By notebook, since a repair outlives the kernel, and the user may look elsewhere meanwhile.
  private readonly bySession = new WeakMap<ISessionContext, Repair & { kernelId?: string }>();

  constructor(
    private readonly doctor: Doctor,
    private readonly notebooks: Notebooks
  ) {}

  /** An outcome is about the kernel that the notebook had then, and never outlasts its truth. */
  get current(): Repair {
    const { session, kernel, state } = this.doctor;
    const repair = (session && this.bySession.get(session)) ?? {};
    const isBelied = repair.cured && !repair.offer && state === 'broken';
    return repair.progress || (repair.kernelId === kernel?.id && !isBelied) ? repair : {};
  }

  dismiss(): void {
    if (this.doctor.session && !this.current.progress) {
      this.show(this.doctor.session, {});
    }
  }

  fix(action: 'fix' | 'install'): Promise<void> {
    const { report } = this.doctor;
    const lasting = report?.findings[0]?.fix?.lasting;
    const first = report?.fixed_kernel ? 'Trying the fixed kernel…' : 'Working out the change…';
    return this.attempt(first, async (session, id) => {
      const shown = await this.doctor.api.repair(id, action, { dry_run: true });
      const { proposal, proposal_id, kernelspec } = shown;
      if (isFixed(shown) && kernelspec) {
        const agreed = await this.askForNewKernel(session, kernelspec, MADE_BEFORE);
        const summary = 'Done: the new kernel has the fix.';
        return agreed
          ? { summary, lasting, cured: true, notes: await this.replaceKernel(session, kernelspec) }
          : {};
      }
      if (shown.status !== 'shown' || !proposal || !proposal_id) {
        return shown;
      }
      this.show(session, { progress: 'Waiting for your answer…' });
      // The change comes last, since a long one would push the warning out of sight.
      const body = (
        <>
          {await this.consequences(session, null)}
          <Diff {...proposal} />
        </>
      );
      const { question, consent } = WORDING[action];
      return (await confirm(question, body, consent))
        ? { lasting, ...(await this.apply(session, id, action, proposal_id)) }
        : {};
    });
  }

  private async apply(
    session: ISessionContext,
    id: string,
    action: 'fix' | 'install',
    proposal_id: string
  ): Promise<Repair> {
    this.show(session, { progress: WORDING[action].working });
    const stopFollowing = action === 'install' ? this.follow(session, id) : undefined;
    let workedOn = false;
    const notice = (_: unknown, message: KernelMessage.IMessage) => {
      workedOn ||= message.header.msg_type === 'execute_input';
    };
    session.iopubMessage.connect(notice);
    const result = await this.doctor.api.repair(id, action, { proposal_id }).finally(() => {
      session.iopubMessage.disconnect(notice);
      stopFollowing?.();
    });
    const { summary, kernelspec } = result;
    if (!isFixed(result) || !kernelspec) {
      return { ...result, lasting: null }; // its notes have that advice
    }
    // The user agreed to lose what was there then, not what has been started since.
    if (workedOn || session.session?.kernel?.id !== id) {
      return { summary, cured: true, notes: [KERNEL_KEPT], offer: kernelspec };
    }
    return { summary, cured: true, notes: await this.replaceKernel(session, kernelspec) };
  }

  undo(): Promise<void> {
    return this.attempt('Looking up the fix…', async (session, id) => {
      let result = await this.doctor.api.repair(id, 'undo', { dry_run: true });
      const { proposal, proposal_id } = result;
      if (result.status === 'shown' && proposal && proposal_id) {
        this.show(session, { progress: 'Waiting for your answer…' });
        const body = (
          <>
            {await this.othersUndone(session)}
            <p>No running kernel is stopped, so all variables stay.</p>
            <Diff {...proposal} />
          </>
        );
        if (!(await confirm('Undo the fix?', body, 'Undo the fix'))) {
          return {};
        }
        this.show(session, { progress: 'Undoing the fix…' });
        result = await this.doctor.api.repair(id, 'undo', { proposal_id });
      }
      if (result.status !== 'undone') {
        return result;
      }
      await this.notebooks.refreshKernelspecs();
      this.doctor.checks.forget(id);
      // The result's own notes lead through the menus to what the button does.
      const { summary, notes, kernelspec } = result;
      return kernelspec ? { summary, notes: [STILL_FIXED], offer: kernelspec } : { summary, notes };
    });
  }

  acceptOffer(): Promise<void> {
    const offered = this.current;
    return this.attempt('Waiting for your answer…', async session => {
      const { offer, summary, lasting, cured } = offered;
      if (!offer || !(await this.askForNewKernel(session, offer))) {
        return offered;
      }
      return { summary, lasting, cured, notes: await this.replaceKernel(session, offer) };
    });
  }

  private async askForNewKernel(
    session: ISessionContext,
    kernelspec: string,
    why?: string
  ): Promise<boolean> {
    this.show(session, { progress: 'Waiting for your answer…' });
    const body = (
      <>
        {why && <p>{why}</p>}
        {await this.consequences(session, kernelspec)}
      </>
    );
    return confirm(`${NEW_KERNEL}?`, body, NEW_KERNEL);
  }

  /** Of a new kernel, for every notebook that shares the old one. */
  private async consequences(
    session: ISessionContext,
    kernelspec: string | null
  ): Promise<JSX.Element> {
    await this.notebooks.refresh();
    const kernel = session.session?.kernel;
    const sharers = this.notebooks.on(kernel?.id);
    const many = sharers.length > 1;
    const names = many ? NAMES.format(sharers.map(titleOf)) : session.name;
    const saves = kernelspec !== kernel?.name && sharers.some(({ type }) => type === 'notebook');
    return (
      <>
        <p>
          <b>
            {names} {many ? 'share this kernel, and will share a new one' : 'gets a new kernel'}.
          </b>{' '}
          All variables will be lost, and a running cell will stop. Your code and outputs stay.
        </p>
        {saves && (
          <p>
            {kernelspec ? 'Afterwards' : 'If the fix adds a kernel with a new name'},{' '}
            {many ? 'each open notebook' : 'the notebook'} will be saved, so that it opens with the
            new kernel next time.
          </p>
        )}
      </>
    );
  }

  private async othersUndone(session: ISessionContext): Promise<JSX.Element> {
    await this.notebooks.refresh();
    const name = session.session?.kernel?.name;
    const others = this.notebooks.running
      .filter(({ path, kernel }) => kernel?.name === name && path !== session.path)
      .map(titleOf);
    return (
      <p>
        This takes the fix away from every notebook that uses this kernel
        {others.length > 0 && <b>, including {NAMES.format(others)}</b>}.
      </p>
    );
  }

  /** Shows what the server is doing, until the returned function is called. */
  private follow(session: ISessionContext, id: string): () => void {
    let following = true;
    const timer = setInterval(async () => {
      const progress = await this.doctor.api.progress(id).catch(() => null);
      if (following && progress) {
        this.show(session, { progress });
      }
    }, PROGRESS_INTERVAL);
    return () => {
      following = false;
      clearInterval(timer);
    };
  }

  private replaceKernel(session: ISessionContext, kernelspec: string): Promise<string[]> {
    const { replacing } = this.doctor;
    replacing.add(session);
    this.show(session, { progress: 'Starting a new kernel…' });
    return this.notebooks
      .replaceKernel(session, kernelspec)
      .finally(() => replacing.delete(session));
  }

  private async attempt(
    progress: string,
    steps: (session: ISessionContext, id: string) => Promise<Repair>
  ): Promise<void> {
    const { session, kernel } = this.doctor;
    if (!session || !kernel || this.current.progress) {
      return;
    }
    this.show(session, { progress });
    try {
      this.show(session, await steps(session, kernel.id));
    } catch (error) {
      this.show(session, { summary: `GPU Doctor could not finish. ${explain(error)}` });
    }
  }

  private show(session: ISessionContext, repair: Repair): void {
    this.bySession.set(session, { ...repair, kernelId: session.session?.kernel?.id });
    this.doctor.changed();
  }
}

function isFixed({ status }: RepairResult): boolean {
  return ['fixed', 'already-fixed', 'installed'].includes(status);
}
