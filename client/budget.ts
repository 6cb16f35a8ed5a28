import type { Figures } from './limit-headers';
import { keepRecent } from './recent';

export const MAX_ROUTES = 200;

/** One request and its answer. */
interface Exchange {
  readonly route: string;
  readonly sentAt: number;
  readonly answeredAt: number;
}

interface Cost {
  /** The most that the route can cost, by the answers so far. */
  readonly tokens: number;
  /** Whether a second answer has borne that out. One alone cannot tell a dear route from a limit already in use. */
  readonly confirmed: boolean;
}

export interface Reading extends Figures, Exchange {
  readonly refused: boolean;
}

/** What is known of one limit: how much is left, how it comes back, and what each route takes from it. */
export class Budget {
  private readonly costs = new Map<string, Cost>();
  private reading: Reading;
  /** The refill times of one token that fit every answer. Only a bucket's answers all fit one. */
  private msPerToken = { least: 0, most: Infinity };

  constructor(figures: Figures, exchange: Exchange) {
    this.reading = { ...figures, ...exchange, remaining: figures.limit, resetMs: 0, refused: false };
  }

  get limit(): number {
    return this.reading.limit;
  }

  /** From this moment the last answer says nothing more. */
  get expiresAt(): number {
    return this.reading.answeredAt + this.reading.resetMs;
  }

  /** When the request behind the last answer left. */
  get askedAt(): number {
    return this.reading.sentAt;
  }

  /** A limit seen on two routes probably covers new ones too. One seen on a single route may be that route's own. */
  get isShared(): boolean {
    return this.costs.size > 1;
  }

  costOf(route: string): Cost {
    const known = this.costs.get(route);
    if (known) return known;
    const cheapest = Math.min(this.reading.limit, ...[...this.costs.values()].map(({ tokens }) => tokens));
    return { tokens: cheapest, confirmed: true };
  }

  /** The moment from which this many tokens are there. */
  readyAt(tokens: number): number {
    const { limit, remaining, answeredAt, resetMs } = this.reading;
    if (tokens <= remaining) return answeredAt;
    if (tokens >= limit || !this.refills(this.reading)) return this.expiresAt;
    return answeredAt + (resetMs * (tokens - remaining)) / (limit - remaining);
  }

  admitted(figures: Figures, exchange: Exchange, before: Reading | undefined): void {
    const reading = { ...figures, ...exchange, refused: false };
    const bound = Math.max(1, Math.ceil(mostLeft(before, reading) - figures.remaining));
    const known = this.costs.get(exchange.route);
    this.setCost(exchange.route, {
      tokens: Math.min(bound, known?.tokens ?? Infinity),
      confirmed: known !== undefined && (known.confirmed || Math.abs(bound - known.tokens) <= 1 + known.tokens / 10),
    });

    const used = figures.limit - figures.remaining;
    const longestResetMs = figures.resetMs + exchange.answeredAt - exchange.sentAt;
    this.msPerToken = {
      least: Math.max(this.msPerToken.least, used > 0 ? (figures.resetMs - figures.roundingMs) / used : 0),
      most: Math.min(this.msPerToken.most, used > 1 ? longestResetMs / (used - 1) : Infinity),
    };

    // Answers that overlap may arrive in any order, so the lower one stands.
    const overlaps = exchange.sentAt < this.reading.answeredAt && exchange.answeredAt < this.expiresAt;
    if (!overlaps || this.readyAt(figures.remaining) <= exchange.answeredAt) this.reading = reading;
  }

  /** `waitMs` is how long the refusal asks to wait, which is not until the limit is whole. */
  refused(figures: Figures, exchange: Exchange, waitMs: number): void {
    const known = this.costs.get(exchange.route);
    if (known?.confirmed && !this.reading.refused) {
      const nothingCameBack = exchange.answeredAt + waitMs >= this.expiresAt - figures.roundingMs;
      if (nothingCameBack && figures.remaining > 0) this.msPerToken.least = Infinity;
    }
    // Under a bucket, the wait shows how many tokens were missing. Otherwise a cost that proved too low is doubled.
    const { least, most } = this.msPerToken;
    const tokens =
      least > 0 && least < most
        ? figures.remaining + Math.ceil(waitMs / least)
        : Math.max(figures.remaining + 1, (known?.tokens ?? 0) * (known?.confirmed ? 2 : 1));
    this.setCost(exchange.route, { tokens: Math.min(tokens, figures.limit), confirmed: true });
    this.reading = { ...figures, ...exchange, remaining: 0, resetMs: waitMs, refused: true };
  }

  /** To be handed to `admitted` with the answer to a request that leaves now. */
  snapshot(): Reading {
    return this.reading;
  }

  private refills({ refused, resetMs, roundingMs }: Reading): boolean {
    return !refused && resetMs > roundingMs && this.msPerToken.least < this.msPerToken.most;
  }

  private setCost(route: string, cost: Cost): void {
    keepRecent(this.costs, route, cost, MAX_ROUTES);
  }
}

/** The most that the limit can have held when it was charged. Other requests only lower it, so they do no harm here. */
function mostLeft(before: Reading | undefined, { id, limit, answeredAt }: Reading): number {
  if (before?.id !== id || before.refused) return limit;
  const share = (answeredAt - before.sentAt) / (before.resetMs - before.roundingMs);
  return share >= 0 && share < 1 ? before.remaining + (limit - before.remaining) * share : limit;
}
