import { divideUp, max } from '../../../core/algorithms/bigint';
import {
  type BucketLimit,
  type BucketState,
  ticksAt,
  ticksOf,
  usableCapacity,
  usedTicksAllowed,
} from '../../../core/algorithms/bucket';
import { HOUR_MS } from '../../../core/algorithms/calendar';
import type { CounterWrite, Layout } from './layout';
import { type Attributes, numeric } from './update';

/*
 * A charge is `fullAt = max(fullAt, now) + cost`, and DynamoDB has no `max`. But a condition can compare attributes.
 * So eight candidates are stored, each the value `fullAt` would have if the busy spell had begun at one recent
 * request, and `fullAt` is the highest. All of them gain the cost in every write:
 *
 *                x0   x1   x2   x3  …  x6   x7
 *   shift        x0   x1   x3   x4  …  x7   now    drops x2, so x2 must not be the only highest
 *   long shift   x0   x2   x3   x4  …  x7   now    drops x1, likewise
 *   promote k    xk   x1   x2   x3  …  x6   x7     drops x0; the bucket must not be full
 *   add          x0   x1   x2   x3  …  x6   x7     the bucket must not be full
 *
 * A shift needs no knowledge of the item, which is why a cold instance decides in one call. In a long busy spell the
 * highest reaches x2, where it fails every shift until it is promoted. A crowd arrives before any of it has learnt
 * that, so some shifts are long, by chance: one moves the highest to x1, where it fails only the few other long ones.
 */
const SLOTS = [0, 1, 2, 3, 4, 5, 6, 7] as const;
const LONG_SHIFT_CHANCE = 1 / 6;

type Form = { readonly drop: number } | { readonly promote: number };
const ADD: Form = { promote: 0 };

export const bucketLayout: Layout<BucketState> = {
  retentionMs: 0,

  decode(id, item) {
    const [capacity = '', tokens = '', perMs = ''] = (item[id]?.S ?? '').split(' ');
    const [at, forgiven = ''] = item[`${id}c`]?.S?.split(' ') ?? [];
    return {
      rate: { tokens: BigInt(tokens), perMs: BigInt(perMs) },
      capacity: Number(capacity),
      fullAt: candidates(id, item).reduce(max),
      conversion: at === undefined ? undefined : { at: Number(at), forgiven: BigInt(forgiven) },
    };
  },

  encode: (id, state) => ({
    [id]: { S: settingsOf(state) },
    ...Object.fromEntries(SLOTS.map((slot) => [id + slot, numeric(state.fullAt)])),
    ...(state.conversion && { [`${id}c`]: { S: `${state.conversion.at} ${state.conversion.forgiven}` } }),
  }),

  take(plan) {
    const { update, change, step } = plan;
    const { id } = step.counter;
    const state = step.current;
    const ceiling = highestAllowed(plan);
    const names = SLOTS.map((slot) => update.name(id + slot));
    const x = (slot: number): string => names[slot] as string;
    const [now, cost] = [update.number(ticksAt(state, change.now)), update.number(ticksOf(state, change.cost))];
    const [settings, bound] = [update.value({ S: settingsOf(state) }), update.number(ceiling)];
    const hasRoom = [`${update.name(id)} = ${settings}`, ...SLOTS.map((slot) => `${x(slot)} <= ${bound}`)].join(
      ' AND ',
    );

    const form = chooseForm(plan);
    if ('drop' in form) {
      const others = [now, ...SLOTS.filter((slot) => slot !== form.drop).map(x)];
      const notHighest = others.map((other) => `${x(form.drop)} <= ${other}`);
      update.requireMissingOr(update.name(id), `${hasRoom} AND (${notHighest.join(' OR ')})`);
      update.set(update.name(id), settings);
      for (const slot of SLOTS) {
        const source = slot === 7 ? now : `if_not_exists(${x(slot < form.drop ? slot : slot + 1)}, ${now})`;
        update.set(x(slot), `${source} + ${cost}`);
      }
    } else {
      update.require(hasRoom);
      update.requireAny(SLOTS.map((slot) => `${x(slot)} >= ${now}`));
      if (form !== ADD) update.require(`${x(0)} <= ${x(form.promote)}`);
      for (const slot of SLOTS) update.set(x(slot), `${x(slot === 0 ? form.promote : slot)} + ${cost}`);
    }
    return bucketLayout.wholeAt({ ...state, fullAt: ceiling + ticksOf(state, change.cost) });
  },

  refund({ update, change, step: { counter, current } }) {
    const cost = update.number(ticksOf(current, change.cost));
    update.require(`${update.name(counter.id)} = ${update.value({ S: settingsOf(current) })}`);
    for (const slot of SLOTS) {
      const x = update.name(counter.id + slot);
      update.set(x, `${x} - ${cost}`);
    }
  },

  reset({ update, step: { counter } }) {
    for (const suffix of ['', 'c', ...SLOTS]) update.remove(update.name(counter.id + suffix));
  },

  wholeAt: ({ fullAt, rate }) => Number(divideUp(fullAt, rate.tokens)),
};

/** The highest `fullAt` that this write accepts. Debt has a bound too, so that it never outlives the item's TTL. */
function highestAllowed({ change, step: { counter, current } }: CounterWrite<BucketState>): bigint {
  const [limit, now] = [counter.limit as BucketLimit, ticksAt(current, change.now)];
  if (change.operation === 'consume') return now + usedTicksAllowed(limit, current, change.cost);
  const emptyAt = now + ticksOf(current, usableCapacity(limit, current));
  return 2n * max(emptyAt, current.fullAt) - ticksAt(current, change.now - HOUR_MS);
}

function chooseForm({
  change,
  step: { counter, stored, current },
  item,
  failures,
  chance,
}: CounterWrite<BucketState>): Form {
  // While a reservation is still being refilled, the bucket cannot be full. A shift would age the candidates for nothing.
  const busyUntil = ticksAt(current, change.chargedAt) + ticksOf(current, counter.reserved ?? 0);
  if (failures === 0 && counter.reserved && ticksAt(current, change.now) < busyUntil) return ADD;
  if (stored === undefined || current.fullAt < ticksAt(current, change.now))
    return { drop: chance < LONG_SHIFT_CHANCE ? 1 : 2 };
  if (failures !== 1) return ADD;
  // Add always works on a busy bucket, but only promote clears the way for the shifts of other instances. If
  // another limit failed the write, promoting this one too spares it a failure of its own.
  const highest = candidates(counter.id, item).indexOf(current.fullAt);
  return highest > 0 ? { promote: highest } : ADD;
}

function candidates(id: string, item: Attributes): bigint[] {
  return SLOTS.map((slot) => BigInt(item[id + slot]?.N ?? 0));
}

function settingsOf({ capacity, rate }: BucketState): string {
  return `${capacity} ${rate.tokens} ${rate.perMs}`;
}
