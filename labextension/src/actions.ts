/** What a user can ask for, by a button or from the palette. */

import { Clipboard, Notification } from '@jupyterlab/apputils';

import type { Doctor } from './doctor';
import type { Repairs } from './repairs';

export interface Action {
  label: string;
  caption: string;
  enabled: () => boolean;
  run: () => unknown;
}

export type Actions = Record<
  'check' | 'deep' | 'fix' | 'install' | 'undo' | 'copy' | 'check-all',
  Action
>;

export function copy(text: string): void {
  Clipboard.copyToSystem(text);
  Notification.success('Copied.', { autoClose: 2000 });
}

export function makeActions(doctor: Doctor, repairs: Repairs): Actions {
  const free = () => !repairs.current.progress;
  const check = (deep: boolean) => {
    if (!repairs.current.offer) {
      repairs.dismiss();
    }
    return doctor.checkNow(deep);
  };
  return {
    check: {
      label: 'Check',
      caption: 'Check whether this kernel can use the GPU',
      enabled: () => free() && doctor.canCheck,
      run: () => check(false)
    },
    deep: {
      label: 'Deep check',
      caption: 'Also try a tiny calculation on the GPU, in a separate process',
      enabled: () => free() && doctor.canCheck && !doctor.obstacle,
      run: () => check(true)
    },
    fix: {
      get label() {
        const fixed = doctor.report?.fixed_kernel;
        if (!fixed) {
          return 'Fix';
        }
        const isAnother = fixed.name !== doctor.kernel?.name;
        return isAnother ? `Switch to ${fixed.display_name}` : 'Start a fixed kernel';
      },
      caption: 'Show what would change, and ask before doing it',
      enabled: () => free() && doctor.canFix,
      run: () => repairs.fix('fix')
    },
    install: {
      label: 'Install packages…',
      caption: 'Show which packages would go and come, and ask before changing them',
      enabled: () => free() && doctor.canInstall,
      run: () => repairs.fix('install')
    },
    undo: {
      label: 'Undo',
      caption: 'Take back the last fix that was made for this kernel',
      enabled: () => free() && doctor.canUndo,
      run: () => repairs.undo()
    },
    copy: {
      label: 'Copy report',
      caption: 'Copy the report as Markdown, for an admin or a forum',
      enabled: () => Boolean(doctor.report),
      run: () => copy(doctor.report?.markdown ?? '')
    },
    'check-all': {
      label: 'Check all kernels',
      caption: 'Look at every running kernel from outside, without disturbing its work',
      enabled: () => !doctor.surveying && !doctor.listingFailure,
      run: () => doctor.checkAll()
    }
  };
}
