/** The server extension's routes (docs/server.md). */

import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';

import type { Report } from './report';

export interface RunningKernel {
  id: string;
  /** A restart keeps the id, and changes this. Null behind a gateway. */
  pid: number | null;
  name: string;
  display_name: string;
  state: string;
}

export interface Listing {
  can_fix: boolean;
  can_install: boolean;
  kernels: RunningKernel[];
}

export interface Proposal {
  title: string;
  diff: string[];
}

export interface RepairResult {
  status: string;
  summary: string;
  notes: string[];
  proposal: Proposal | null;
  proposal_id: string | null;
  kernelspec: string | null;
}

export interface CheckOptions {
  deep?: boolean;
  passive?: boolean;
}

export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string
  ) {
    super(message);
  }
}

export function explain(error: unknown): string {
  if (error instanceof ServerConnection.NetworkError) {
    return 'The Jupyter server does not answer. If it has stopped, start it again.';
  }
  return error instanceof Error ? error.message : String(error);
}

export class Api {
  constructor(private readonly settings: ServerConnection.ISettings) {}

  kernels(): Promise<Listing> {
    return this.request(['kernels']);
  }

  check(id: string, options: CheckOptions): Promise<Report> {
    return this.request(['kernels', id, 'check'], options);
  }

  repair(
    id: string,
    action: 'fix' | 'install' | 'undo',
    body: { dry_run: true } | { proposal_id: string }
  ): Promise<RepairResult> {
    return this.request(['kernels', id, action], body);
  }

  async progress(id: string): Promise<string | null> {
    return (await this.request<{ progress: string | null }>(['kernels', id, 'progress'])).progress;
  }

  private async request<T>(route: string[], body?: object): Promise<T> {
    const url = URLExt.join(this.settings.baseUrl, 'gpudoctor', ...route.map(encodeURIComponent));
    const init = body ? { method: 'POST', body: JSON.stringify(body) } : {};
    const response = await ServerConnection.makeRequest(url, init, this.settings);
    // A proxy's error page, or a login form, is not JSON.
    const data = (await response.json().catch(() => null)) as { message?: string } | null;
    if (!response.ok || data === null) {
      const fallback =
        'The Jupyter server gave an answer that GPU Doctor cannot read. Save your work and reload ' +
        `the page, since you may have to log in again. (The HTTP status was ${response.status}.)`;
      throw new Refusal(response.status, data?.message || fallback);
    }
    return data as T;
  }
}
