/** Puts the panel, its commands and its status item into JupyterLab or Notebook. */

import {
  ILayoutRestorer,
  type JupyterFrontEnd,
  type JupyterFrontEndPlugin
} from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import type { CodeCell } from '@jupyterlab/cells';
import { IConsoleTracker } from '@jupyterlab/console';
import { INotebookTracker, NotebookActions } from '@jupyterlab/notebook';
import type { Session } from '@jupyterlab/services';
import { ISettingRegistry } from '@jupyterlab/settingregistry';
import { IStatusBar } from '@jupyterlab/statusbar';

import { makeActions } from './actions';
import { Api } from './api';
import { Doctor } from './doctor';
import { hasGpuError } from './gpu-errors';
import { Notebooks, type Tab } from './notebooks';
import { Repairs } from './repairs';
import { Offers } from './views/offer';
import { NAME, Panel } from './views/panel';
import { StatusItem } from './views/status';

const ID = 'jupyter-gpu-doctor:sidebar';

/** The notebook or console in front; or the last one, while a terminal or an editor is. */
function followTheUser(
  shell: JupyterFrontEnd.IShell,
  trackers: (INotebookTracker | IConsoleTracker)[],
  open: Set<Tab>,
  doctor: Doctor
): void {
  const update = () => {
    const all = [...open];
    const chosen =
      all.find(tab => tab === shell.currentWidget) ??
      all.find(tab => tab.sessionContext === doctor.session) ??
      all.at(-1);
    doctor.follow(chosen?.sessionContext ?? null);
  };
  const add = (tab: Tab) => {
    open.add(tab);
    doctor.watch(tab.sessionContext);
    tab.disposed.connect(() => {
      open.delete(tab);
      update();
    });
    update();
  };
  for (const tracker of trackers) {
    tracker.forEach(add);
    tracker.widgetAdded.connect((_: unknown, tab: Tab) => add(tab));
    tracker.currentChanged.connect(update);
  }
  shell.currentChanged?.connect(update);
}

function afterEachCell(
  notebooks: INotebookTracker | null,
  consoles: IConsoleTracker | null,
  finished: (tab: Tab, cell: CodeCell) => void
): void {
  NotebookActions.executed.connect((_, { notebook, cell }) => {
    const tab = notebooks?.find(({ content }) => content === notebook);
    if (tab && cell.model.type === 'code') {
      finished(tab, cell as CodeCell);
    }
  });
  consoles?.widgetAdded.connect((_, tab) => {
    tab.console.executed.connect(({ cells }) => {
      // The signal names no cell, and those that still wait their turn have no number.
      const numbered = [...cells].filter(cell => (cell as CodeCell).model.executionCount);
      const cell = numbered.at(-1);
      if (cell) {
        finished(tab, cell as CodeCell);
      }
    });
  });
}

function activate(
  app: JupyterFrontEnd,
  notebookTracker: INotebookTracker | null,
  consoleTracker: IConsoleTracker | null,
  palette: ICommandPalette | null,
  restorer: ILayoutRestorer | null,
  statusBar: IStatusBar | null,
  settings: ISettingRegistry | null
): void {
  const { commands, serviceManager: services, shell } = app;
  const doctor = new Doctor(new Api(services.serverSettings));
  const notebooks = new Notebooks(services);
  const repairs = new Repairs(doctor, notebooks);
  const actions = makeActions(doctor, repairs);
  const open = ({ type, path }: Session.IModel) =>
    void commands.execute(type === 'console' ? 'console:open' : 'docmanager:open', { path });
  const panel = new Panel(doctor, repairs, actions, notebooks, open);
  const reveal = () => shell.activateById(panel.id);
  shell.add(panel, 'right', { rank: 500 });
  restorer?.add(panel, panel.id);

  const trackers = [notebookTracker, consoleTracker].filter(tracker => tracker !== null);
  followTheUser(shell, trackers, notebooks.tabs, doctor);
  services.sessions.runningChanged.connect(() => void doctor.refreshListing());

  const offers = new Offers(tab => {
    doctor.follow(tab.sessionContext);
    reveal();
    return actions.check.enabled() && actions.check.run();
  });
  afterEachCell(notebookTracker, consoleTracker, (tab, cell) => {
    if (hasGpuError(cell.model.outputs.toJSON())) {
      doctor.checks.note(tab.sessionContext.session?.kernel?.id, 'gpuError');
      void offers.show(tab, cell);
    }
  });
  void settings?.load(ID).then(loaded => {
    const apply = () => offers.setEnabled(loaded.composite.offerDiagnosis === true);
    loaded.changed.connect(apply);
    apply();
  });

  commands.addCommand('gpudoctor:open', { label: `${NAME}: Show the panel`, execute: reveal });
  palette?.addItem({ command: 'gpudoctor:open', category: NAME });
  for (const [name, action] of Object.entries(actions)) {
    const command = `gpudoctor:${name}`;
    commands.addCommand(command, {
      label: () => `${NAME}: ${action.label}`,
      caption: action.caption,
      isEnabled: action.enabled,
      execute: () => {
        reveal();
        return action.enabled() && action.run();
      }
    });
    palette?.addItem({ command, category: NAME });
  }

  statusBar?.registerStatusItem(panel.id, {
    item: new StatusItem(doctor, reveal),
    align: 'left',
    rank: 2,
    isActive: () => doctor.kernel !== null,
    activeStateChanged: doctor.stateChanged
  });
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: ID,
  description: "Says why the notebook's kernel sees no GPU, and fixes it.",
  autoStart: true,
  optional: [
    INotebookTracker,
    IConsoleTracker,
    ICommandPalette,
    ILayoutRestorer,
    IStatusBar,
    ISettingRegistry
  ],
  activate
};

export default plugin;
