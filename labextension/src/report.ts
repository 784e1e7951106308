/** The parts of the report (docs/commands.md) that the panel lays out. */

export type Verdict = 'ok' | 'broken' | 'unknown';

export interface Row {
  label: string;
  cells: string[];
  differs: boolean;
}

export interface Advice {
  text: string;
  commands: string[];
}

export interface Finding {
  code: string;
  severity: 'error' | 'warning' | 'note';
  title: string;
  evidence: string[];
  columns: string[];
  rows: Row[];
  origin: { file: string; line: number | null; text: string; quote: string | null } | null;
  proof: string | null;
  fix: (Advice & { automatic: boolean; lasting: Advice | null; install?: Advice }) | null;
}

export interface Framework {
  title: string;
  imported: boolean;
  usable: boolean | null;
  status: string;
}

export interface Report {
  verdict: Verdict;
  summary: string;
  partial: boolean;
  kernel: { frameworks: Framework[] } | null;
  findings: Finding[];
  ruled_out: string[];
  limits: string[];
  columns: string[];
  comparison: { title: string; rows: Row[] }[];
  markdown: string;
  /** The kernel was not asked, so what its cells have changed is unknown. */
  from_outside: boolean;
  can_undo: boolean;
  /** Where an earlier fix has the cure already. */
  fixed_kernel: { name: string; display_name: string } | null;
}

/** Every colour goes with a sign and a word. */
export const SIGNS: Record<Verdict, string> = { ok: '✓', broken: '✗', unknown: '?' };
