/** The notebooks and consoles of each kernel, and how they get a new one. */

import type { ConsolePanel } from '@jupyterlab/console';
import type { NotebookPanel } from '@jupyterlab/notebook';
import type { ISessionContext } from '@jupyterlab/apputils';
import type { Kernel, ServiceManager, Session } from '@jupyterlab/services';

export type Tab = NotebookPanel | ConsolePanel;

/** A console's path is a random id. */
export function titleOf({ type, name, path }: Session.IModel): string {
  return (type === 'console' && name) || path;
}

export class Notebooks {
  /** Those that are open in this page. */
  readonly tabs = new Set<Tab>();

  constructor(private readonly services: ServiceManager.IManager) {}

  /** Open or not, those that have a running kernel. */
  get running(): Session.IModel[] {
    return [...this.services.sessions.running()];
  }

  on(kernelId: string | undefined): Session.IModel[] {
    return this.running.filter(({ kernel }) => kernel?.id === kernelId);
  }

  refresh(): Promise<void> {
    return this.services.sessions.refreshRunning();
  }

  refreshKernelspecs(): Promise<void> {
    return this.services.kernelspecs.refreshSpecs();
  }

  /**
   * Moves all that share the session's kernel to one new kernel, and gives what is left to do.
   * A restart would not read kernel.json again. Asked for by name, the server starts anew.
   */
  async replaceKernel(session: ISessionContext, kernelspec: string): Promise<string[]> {
    await Promise.all([this.refreshKernelspecs(), this.refresh()]);
    const old = session.session?.kernel;
    const sharers = old ? this.on(old.id) : [];
    const kernel = await session.changeKernel({ name: kernelspec });
    if (!kernel) {
      throw new Error('The new kernel did not start. Choose one with Kernel > Change Kernel.');
    }
    // The server has shut the old kernel down, and this ends the sessions that still had it.
    await this.refresh();
    const notes: string[] = [];
    for (const sharer of sharers) {
      const tabs = [...this.tabs].filter(tab => tab.sessionContext.path === sharer.path);
      if (sharer.path !== session.path) {
        await this.join(sharer, tabs, kernel);
      }
      const mustBeSaved = sharer.type === 'notebook' && old?.name !== kernelspec;
      if (mustBeSaved && !(await saveWithItsKernel(tabs))) {
        notes.push(`Save ${sharer.path}, or it will open with the old kernel next time.`);
      }
    }
    return notes;
  }

  private async join(sharer: Session.IModel, tabs: Tab[], { id }: Kernel.IModel): Promise<void> {
    for (const tab of tabs) {
      await tab.sessionContext.changeKernel({ id });
    }
    if (!tabs.length) {
      const { path, name, type } = sharer;
      const kernel: Partial<Kernel.IModel> = { id };
      (await this.services.sessions.startNew({ path, name, type, kernel })).dispose();
    }
  }
}

/** False where the notebook is not open, or cannot be saved. */
async function saveWithItsKernel(tabs: Tab[]): Promise<boolean> {
  const context = tabs.find(tab => 'context' in tab)?.context;
  if (!context?.contentsModel?.writable) {
    return false;
  }
  // JupyterLab waits for the same promise, and then writes the kernel's name into the notebook.
  await context.sessionContext.session?.kernel?.spec;
  return context.save().then(
    () => true,
    () => false
  );
}
