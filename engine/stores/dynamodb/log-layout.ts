import { entriesFor, type LogState, type SlidingLog } from '../../../core/algorithms/log';
import { MAX_ENTRIES } from '../../../core/algorithms/options';
import type { Layout } from './layout';
import { type Attributes, numeric, Update } from './update';

/** Expired entries stay until there are more than this, because no write can both add to a list and trim it. */
const EXPIRED_ENTRIES_KEPT = 24;

/** The list `t` holds the times, newest first. `v` counts writes, so that a change by position can be made safely. */
export const logLayout: Layout<LogState> = {
  retentionMs: 0,

  decode: (id, item) => ({
    windowMs: Number(item[id]?.N),
    times: (item[`${id}t`]?.L ?? []).map((time) => Number(time.N)),
  }),

  encode: (id, { windowMs, times }) => ({ [id]: numeric(windowMs), [`${id}t`]: { L: times.map(numeric) } }),

  take({ update, change: { operation, cost, now }, step: { counter } }) {
    const { limit, windowMs } = counter.limit as SlidingLog;
    const times = update.name(`${counter.id}t`);
    const added = update.value({ L: entriesFor(cost, now).map(numeric) });
    update.set(update.name(counter.id), update.number(windowMs));
    update.set(times, `list_append(${added}, if_not_exists(${times}, ${update.value({ L: [] })}))`);
    update.add(update.name(`${counter.id}v`), update.number(1));
    const pushedOut = `${times}[${limit - cost}]`;
    if (operation === 'consume') update.requireMissingOr(pushedOut, `${pushedOut} <= ${update.number(now - windowMs)}`);
    return now + windowMs;
  },

  refund({ update, item, step: { counter, stored, next } }) {
    nextVersion(update, counter.id, item);
    if (stored !== undefined) update.set(update.name(`${counter.id}t`), update.value({ L: next.times.map(numeric) }));
  },

  reset({ update, step: { counter } }) {
    update.remove(update.name(`${counter.id}t`));
    update.add(update.name(`${counter.id}v`), update.number(1));
  },

  surplus(id, { windowMs, times }, item, now) {
    const needed = Math.min(MAX_ENTRIES, times.findLastIndex((time) => time + windowMs > now) + 1);
    if (times.length - needed <= EXPIRED_ENTRIES_KEPT) return undefined;
    const removal = new Update();
    nextVersion(removal, id, item);
    removal.set(removal.name(`${id}t`), removal.value({ L: times.slice(0, needed).map(numeric) }));
    return removal;
  },

  wholeAt: ({ windowMs, times }) => Math.max(0, ...times) + windowMs,
};

function nextVersion(update: Update, id: string, item: Attributes): void {
  update.requireAsSeen(`${id}v`, item[`${id}v`]);
  update.add(update.name(`${id}v`), update.number(1));
}
