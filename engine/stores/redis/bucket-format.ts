import { type BucketLimit, type BucketState, ticksOf, usedTicksAllowed } from '../../../core/algorithms/bucket';
import { DAY_MS, remember } from '../../../core/algorithms/calendar';
import { type Format, words } from './format';

/**
 * Ticks pass 2^53, so the moment at which the bucket is full is kept as whole milliseconds and the ticks left over.
 * Those are fewer than a millisecond's, which a double holds, and they are carried without being summed first.
 */
export const bucketFormat: Format<BucketState, BucketLimit> = {
  lua: `
    if operation == 'reset' then return true, '', now end
    local ticksPerMs, costMs, costTicks, allowedMs, allowedTicks = plan[5], plan[6], plan[7], plan[8], plan[9]
    local ms, ticks = string.match(body, '(%S+) (%S+)')
    ms, ticks = tonumber(ms or 0), tonumber(ticks or 0)
    if math.abs(ms) + costMs > 2 ^ 52 then return end
    if operation == 'refund' then
      ms, ticks = ms - costMs, ticks - costTicks
      if ticks < 0 then ms, ticks = ms - 1, ticks + ticksPerMs end
      return true, string.format('%d %d', ms, ticks), now
    end
    if ms < now then ms, ticks = now, 0 end
    local fits = ms - now < allowedMs or (ms - now == allowedMs and ticks <= allowedTicks)
    ms, ticks = ms + costMs + 1, ticks - (ticksPerMs - costTicks)
    if ticks < 0 then ms, ticks = ms - 1, ticks + ticksPerMs end
    return fits, string.format('%d %d', ms, ticks), ms + 1`,

  isTimeless: true,
  dependsOnSettings: ({ operation }) => operation !== 'reset',
  settings: ({ rate, capacity }) => `${rate.tokens} ${rate.perMs} ${capacity}`,
  conversion: ({ conversion }) => (conversion ? `${conversion.at} ${conversion.forgiven}` : ''),
  body: (state) => split(state.fullAt, state).join(' '),

  decode({ settings, conversion, body }) {
    const { rate, capacity } = knownSettings.get(settings) ?? remember(knownSettings, settings, settingsOf(settings));
    const [ms = 0, ticks = 0] = words(body);
    const state = { rate, capacity, fullAt: BigInt(ms) * rate.tokens + BigInt(ticks) };
    if (conversion === '') return state;
    const [at, forgiven = ''] = words(conversion);
    return { ...state, conversion: { at: Number(at), forgiven: BigInt(forgiven) } };
  },

  numbers(limit, state, { cost }) {
    const charged = split(ticksOf(state, cost), state);
    const allowed = split(usedTicksAllowed(limit, state, cost), state);
    return [Number(state.rate.tokens), Number(charged[0]), Number(charged[1]), Number(allowed[0]), Number(allowed[1])];
  },

  mattersUntil: (state) =>
    Math.max(Number(split(state.fullAt, state)[0]) + 1, state.conversion?.forgiven ? state.conversion.at + DAY_MS : 0),
};

type Settings = Pick<BucketState, 'rate' | 'capacity'>;

const knownSettings = new Map<string, Settings>();

function settingsOf(text: string): Settings {
  const [tokens = '', perMs = '', capacity] = words(text);
  return { rate: { tokens: BigInt(tokens), perMs: BigInt(perMs) }, capacity: Number(capacity) };
}

/** Whole milliseconds, rounded down, and the ticks left over. */
function split(ticks: bigint, { rate }: BucketState): [bigint, bigint] {
  const [ms, rest] = [ticks / rate.tokens, ticks % rate.tokens];
  return rest < 0n ? [ms - 1n, rest + rate.tokens] : [ms, rest];
}
