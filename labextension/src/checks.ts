/** What is known of each kernel's present process. */

import { type CheckOptions, explain, type RunningKernel } from './api';
import type { Report, Verdict } from './report';

/** What the kernel has done since a check began. */
interface Since {
  cellRan?: boolean;
  gpuError?: boolean;
}

export interface Result {
  readonly report: Report;
  readonly deep?: boolean;
  readonly finished: Date;
  readonly since: Since;
}

export interface Check {
  readonly pid: number | null;
  readonly since: Since;
  /** The check that is under way. */
  running?: CheckOptions;
  result?: Result;
  failure?: string;
  /** The kernel was not asked, so it is worth another look once it is idle and in front. */
  provisional?: boolean;
  /** The last look was from outside, and the fuller result from before it still stands. */
  kept?: boolean;
}

const WORDS: Record<Verdict, string> = {
  ok: 'GPU works',
  broken: 'No GPU',
  unknown: 'GPU unknown'
};

/** The same in the banner, the list and the status bar. */
export function headline({ report, since }: Result): { verdict: Verdict; words: string } {
  if (report.verdict === 'ok' && since.gpuError) {
    return { verdict: 'unknown', words: `${WORDS.unknown} (a cell has failed)` };
  }
  const words = WORDS[report.verdict];
  return { verdict: report.verdict, words: report.partial ? `${words} (partial check)` : words };
}

/** The result, unless a check that will replace it is under way, or has failed. */
export function standing(check: Check | undefined): Result | undefined {
  const withdrawn = check?.failure || (check?.running && !check.running.passive);
  return withdrawn ? undefined : check?.result;
}

/** A look from outside misses what cells did, so it can only take a fuller look's ✓ away. */
function outranks(old: Report, fresh: Report): boolean {
  const isNewFault = fresh.verdict === 'broken' && old.verdict !== 'broken';
  return fresh.from_outside && !old.from_outside && !isNewFault;
}

export class Checks {
  private readonly byKernel = new Map<string, Check>();

  constructor(private readonly changed: () => void) {}

  get(id: string | undefined): Check | undefined {
    return id === undefined ? undefined : this.byKernel.get(id);
  }

  /** The answer to a check that is under way gets dropped too. */
  forget(id: string): void {
    if (this.byKernel.delete(id)) {
      this.changed();
    }
  }

  keepOnly(running: RunningKernel[]): void {
    for (const [id, check] of this.byKernel) {
      if (!running.some(kernel => kernel.id === id && kernel.pid === check.pid)) {
        this.forget(id);
      }
    }
  }

  note(id: string | undefined, event: keyof Since): void {
    const check = this.get(id);
    for (const since of [check?.since, check?.result?.since]) {
      if (since && !since[event]) {
        since[event] = true;
        this.changed();
      }
    }
  }

  async run(
    { id, pid }: RunningKernel,
    options: CheckOptions,
    busy: boolean,
    ask: () => Promise<Report>
  ): Promise<void> {
    const earlier = this.get(id);
    // A check of this kernel alone takes over from a passive one, whose answer is then dropped.
    if (earlier?.running && (options.passive || !earlier.running.passive)) {
      return;
    }
    const check: Check = { pid, since: {}, running: options, result: earlier?.result };
    this.byKernel.set(id, check);
    this.changed();
    try {
      const report = await ask();
      const kept = check.result !== undefined && outranks(check.result.report, report);
      if (!kept) {
        check.result = { report, deep: options.deep, finished: new Date(), since: check.since };
      }
      check.kept = kept && !options.passive;
      check.provisional =
        report.from_outside && (options.passive ? !kept || earlier?.provisional : busy);
    } catch (error) {
      check.failure = explain(error);
    }
    check.running = undefined;
    this.changed();
  }
}
