/** What the panel shows, and when it asks the server. While it is closed, it asks nothing. */

import type { ISessionContext } from '@jupyterlab/apputils';
import type { Kernel, KernelMessage } from '@jupyterlab/services';
import { VDomModel } from '@jupyterlab/ui-components';

import {
  type Api,
  type CheckOptions,
  explain,
  type Listing,
  Refusal,
  type RunningKernel
} from './api';
import { type Check, Checks, headline, type Result, standing } from './checks';
import type { Report, Verdict } from './report';

export type Obstacle =
  'no-extension' | 'no-server' | 'no-notebook' | 'no-kernel' | 'starting' | 'dead' | 'disconnected';
export type State = Obstacle | 'checking' | 'failed' | Verdict;

/** A kernel flickers between busy and idle as it starts, and between queued cells. */
const SETTLE_MS = 500;
/** A kernel that no tab is connected to can die or restart without a word to the page. */
const LISTING_INTERVAL_MS = 5000;
const NEW_PROCESS: Kernel.Status[] = ['starting', 'restarting', 'autorestarting', 'dead'];

export class Doctor extends VDomModel {
  readonly checks = new Checks(() => this.changed());
  surveying = false;
  session: ISessionContext | null = null;
  /** Notebooks whose kernel is being replaced. A check would go to the one that is shutting down. */
  readonly replacing = new WeakSet<ISessionContext>();
  listing: Listing | null = null;
  listingFailure: { missing: boolean; message: string } | null = null;

  /** Why a notebook's kernel went away. JupyterLab itself may go on taking it for starting. */
  private readonly lost = new WeakMap<ISessionContext, 'dead' | 'no-kernel'>();
  private readonly connectedOnce = new WeakSet<Kernel.IKernelConnection>();
  /** By kernel: the id that its process signs messages with. */
  private readonly senders = new Map<string, string>();
  /** The kernel that was in front when the listing was asked for, which a newer one is not in. */
  private listedFor: string | undefined;
  private visible = false;
  private timer = 0;
  private listingTimer = 0;
  private listingsAsked = 0;
  private listingShown = 0;

  constructor(readonly api: Api) {
    super();
  }

  get kernel(): Kernel.IKernelConnection | null {
    return this.session?.session?.kernel ?? null;
  }

  get check(): Check | undefined {
    return this.checks.get(this.kernel?.id);
  }

  get result(): Result | undefined {
    return this.obstacle ? undefined : standing(this.check);
  }

  get report(): Report | undefined {
    return this.result?.report;
  }

  /** The server's word on the kernel in front. */
  get listed(): RunningKernel | undefined {
    return this.listing?.kernels.find(({ id }) => id === this.kernel?.id);
  }

  /** Why no check can be made now. */
  get obstacle(): Obstacle | null {
    const { session, kernel, listingFailure } = this;
    if (listingFailure) {
      return listingFailure.missing ? 'no-extension' : 'no-server';
    }
    if (!session) {
      return 'no-notebook';
    }
    const lost = this.lost.get(session);
    if (!kernel) {
      return lost ?? (session.hasNoKernel ? 'no-kernel' : 'starting');
    }
    if (this.listedFor === kernel.id && !this.listed) {
      return lost ?? 'no-kernel';
    }
    if (kernel.status === 'dead' || kernel.status === 'terminating') {
      return 'dead';
    }
    const dropped = kernel.connectionStatus === 'connecting' && this.connectedOnce.has(kernel);
    if (kernel.connectionStatus === 'disconnected' || dropped) {
      return 'disconnected';
    }
    if (kernel.status === 'idle' || kernel.status === 'busy') {
      return null;
    }
    // After a reload, a kernel deep in a cell tells the page nothing. After another client's
    // restart, the page can take it for starting until a cell runs. The server knows better.
    const isUp =
      kernel.status === 'starting'
        ? this.listed?.state === 'idle'
        : kernel.status === 'unknown' && this.busy;
    return isUp && this.visible ? null : 'starting';
  }

  get busy(): boolean {
    const { kernel, listed } = this;
    return (kernel?.status === 'unknown' ? listed?.state : kernel?.status) === 'busy';
  }

  get state(): State {
    const { obstacle, result, check } = this;
    return obstacle ?? (result ? headline(result).verdict : check?.failure ? 'failed' : 'checking');
  }

  get checking(): boolean {
    const running = this.check?.running;
    return running !== undefined && !running.passive;
  }

  get canCheck(): boolean {
    return this.listingFailure !== null || (!this.obstacle && !this.checking);
  }

  get canFix(): boolean {
    const report = this.report;
    const automatic = report?.verdict === 'broken' && report.findings[0]?.fix?.automatic;
    return Boolean((automatic || report?.fixed_kernel) && this.listing?.can_fix);
  }

  get canInstall(): boolean {
    const offered = this.report?.verdict === 'broken' && this.report.findings[0]?.fix?.install;
    return Boolean(offered && this.listing?.can_install);
  }

  get canUndo(): boolean {
    return Boolean(this.report?.can_undo && this.listing?.can_fix);
  }

  /** Every notebook is watched, since a kernel may restart while another one is in front. */
  watch(session: ISessionContext): void {
    session.statusChanged.connect((_, status) => {
      const kernel = session.session?.kernel;
      if (kernel && NEW_PROCESS.includes(status)) {
        this.checks.forget(kernel.id);
        this.connectedOnce.delete(kernel);
      }
      if (status === 'autorestarting') {
        this.lost.set(session, 'dead');
      } else if (status === 'idle' || (status === 'starting' && !kernel)) {
        this.lost.delete(session);
      }
    });
    session.sessionChanged.connect((_, { newValue }) => {
      if (!newValue && !this.lost.has(session)) {
        this.lost.set(session, 'no-kernel');
      }
    });
    session.iopubMessage.connect((_, message) => {
      const kernel = session.session?.kernel;
      if (kernel) {
        this.hear(kernel, message);
      }
    });
    const update = () => session === this.session && this.changed();
    session.statusChanged.connect(update);
    session.sessionChanged.connect(update);
    session.kernelChanged.connect(update);
    session.propertyChanged.connect(update);
    session.connectionStatusChanged.connect(() => {
      update();
      void this.refreshListing();
    });
    void session.ready.then(update);
  }

  /** The protocol's own sign of a restart, which also shows one that this page did not witness. */
  private hear(kernel: Kernel.IKernelConnection, message: KernelMessage.IMessage): void {
    const { msg_type: type, session: sender } = message.header;
    // The server's own messages answer nobody, and some kernels sign with the asker's id.
    const asker = (message.parent_header as Partial<KernelMessage.IHeader>).session;
    if (type === 'status' && asker && asker !== sender) {
      this.connectedOnce.add(kernel);
      if ((this.senders.get(kernel.id) ?? sender) !== sender) {
        this.checks.forget(kernel.id);
      }
      this.senders.set(kernel.id, sender);
    } else if (type === 'execute_input') {
      this.checks.note(kernel.id, 'cellRan');
    }
  }

  follow(session: ISessionContext | null): void {
    if (session !== this.session) {
      this.session = session;
      this.changed();
    }
  }

  setVisible(visible: boolean): void {
    if (visible === this.visible) {
      return;
    }
    this.visible = visible;
    window.clearInterval(this.listingTimer);
    if (visible) {
      // Without the server extension, each request would be a warning in the server's log.
      const isPointless = () => document.hidden || this.listingFailure?.missing;
      const refresh = () => isPointless() || void this.refreshListing();
      this.listingTimer = window.setInterval(refresh, LISTING_INTERVAL_MS);
      void this.refreshListing();
    }
  }

  async refreshListing(): Promise<void> {
    if (!this.visible) {
      return;
    }
    const [request, inFront] = [++this.listingsAsked, this.kernel?.id];
    let [listing, failure] = [this.listing, this.listingFailure];
    try {
      [listing, failure] = [await this.api.kernels(), null];
    } catch (error) {
      const missing = error instanceof Refusal && error.status === 404;
      [listing, failure] = [null, { missing, message: explain(error) }];
    }
    if (request > this.listingShown) {
      this.listingShown = request;
      [this.listing, this.listingFailure, this.listedFor] = [listing, failure, inFront];
      if (listing) {
        this.checks.keepOnly(listing.kernels);
      }
      this.changed();
    }
  }

  async checkNow(deep = false): Promise<void> {
    await this.refreshListing();
    if (this.listed && !this.obstacle) {
      // Only a deep check can tell whether what a deep check found is gone.
      const last = this.check?.result;
      const again = Boolean(last?.deep && last.report.verdict === 'broken');
      await this.run(this.listed, { deep: deep || again }, this.busy);
    }
  }

  /** One at a time, and passively: a message would reset each kernel's idle timer. */
  async checkAll(): Promise<void> {
    if (this.surveying) {
      return;
    }
    this.surveying = true;
    await this.refreshListing();
    for (const { id } of this.listing?.kernels ?? []) {
      const kernel = this.listing?.kernels.find(latest => latest.id === id);
      if (kernel && this.visible) {
        await this.run(kernel, { passive: true }, false);
      }
    }
    this.surveying = false;
    this.changed();
  }

  private run(kernel: RunningKernel, options: CheckOptions, busy: boolean): Promise<void> {
    // The listing drops the answer if the process that it is about has gone meanwhile.
    const ask = () => this.api.check(kernel.id, options).finally(() => this.refreshListing());
    return this.checks.run(kernel, options, busy, ask);
  }

  changed(): void {
    this.stateChanged.emit();
    window.clearTimeout(this.timer);
    if (this.checkIsDue()) {
      this.timer = window.setTimeout(() => this.checkIsDue() && void this.checkNow(), SETTLE_MS);
    }
  }

  private checkIsDue(): boolean {
    const { session, listing, obstacle } = this;
    if (!this.visible || !listing || obstacle || (session && this.replacing.has(session))) {
      return false;
    }
    const check = this.check;
    return !check || Boolean(check.provisional && !this.busy);
  }
}
