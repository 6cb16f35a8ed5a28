import { createHash } from 'node:crypto';
import { algorithmOf, type Limit, type State } from '../../../core/algorithms';
import { type Change, type Counter, changeFor, converts } from '../../../core/algorithms/transition';
import type { Format } from './format';
import { FORMATS, formatOf, GRACE_MS, type RedisItem } from './subject';

/**
 * A subject is one hash, and a script touches no other key. Its field `live` holds the counters. The others
 * hold the older rows of quotas, and notes on rows.
 */
export interface Script {
  readonly source: string;
  readonly sha: string;
}

/** A script that changes counters answers with one of these, then any findings about eviction, then `live`. */
export const REPLY = {
  applied: '+',
  refused: '-',
  /** The call was prepared for something else than what is stored. Nothing was changed. */
  outdated: '?',
  /** The caller must work this out: doubles are not exact enough, or it needs a calendar. Nothing was changed. */
  handedBack: '~',
} as const;

const LOAD = `local live = redis.call('HGET', KEYS[1], 'live') or ''`;

export const READ = script(`${LOAD} return live`);

export const READ_ALL = script(`return redis.call('HGETALL', KEYS[1])`);

/**
 * Redis evicts keys that have an expiry, under most policies. So a key with a quota has none, if `lasts`. It comes
 * after the other writes, since a script that has begun to write is no longer held to the memory limit.
 */
const MAKE_LAST = `lasts and string.find(text, '.q|', 1, true) and type(redis.pcall('PERSIST', KEYS[1])) == 'number'`;

/** Takes the text that must be there, the one that replaces it, how long to keep it, `lasts`, and fields with values. */
export const SWAP = script(`${LOAD}
  if live ~= ARGV[1] then return '${REPLY.outdated}' .. live end
  local text, lasts = ARGV[2], ARGV[4] == 'true'
  redis.call('HSET', KEYS[1], 'live', text)
  for i = 5, #ARGV, 2 do
    if ARGV[i + 1] == '' then redis.call('HDEL', KEYS[1], ARGV[i]) else redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1]) end
  end
  if not (${MAKE_LAST}) then redis.call('PEXPIRE', KEYS[1], ARGV[3]) end
  return '${REPLY.applied}' .. text`);

/** Takes the text that must be there, and has the key expire at once. */
export const EXPIRE = script(`${LOAD} return live == ARGV[1] and redis.call('PEXPIRE', KEYS[1], 0) or 0`);

/** Rare, and so the time to tidy up: forgets the counters that no longer matter. A wrong clock must not lose a quota. */
const PROLONG = `
    keepUntil = now
    text = string.gsub(text, '\\n([^|]*)|(%d+)[^\\n]*', function(id, time)
      if tonumber(time) <= now and string.sub(id, 1, 1) ~= '=' and string.sub(id, -2) ~= '.q' then return '' end
      keepUntil = math.max(keepUntil, tonumber(time))
    end)`;

const FORGET = `
    for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
      if tonumber(string.match(field, '@(%d+)$') or forgetBefore) < forgetBefore then redis.call('HDEL', KEYS[1], field) end
    end`;

/** The eviction policy, if memory is limited, and after a space whether the key of a quota still has an expiry. */
const INSPECT = `
    local info = redis.pcall('INFO', 'memory')
    if type(info) ~= 'string' then info = 'maxmemory_policy:unknown' end
    local policy = not string.find(info, 'maxmemory:0%s') and string.match(info, 'maxmemory_policy:(%S+)') or 'none'
    local findings = policy .. (lasts and not lasting and string.find(text, '.q|', 1, true) and ' expires' or '')`;

export const POLICY = script(`local lasts = false
  ${INSPECT}
  return findings`);

/** `transition`, short of conversions. It takes what `planOf` returns. Nothing is written until every counter is judged. */
const applySource = (families: readonly string[]): string => `${LOAD}
  local change = cjson.decode(ARGV[1])
  local now, chargedAt, holder, lasts, inspects = change[1], change[2], change[3], change[4], change[5]
  local operation, cost
  local refused, prolong
  ${families.includes('q') ? 'local lines, fields, forgetBefore = {}, {}' : 'local lines, fields, forgetBefore'}
  ${families.map((letter) => `local function ${letter}(body, plan, conversion) ${FORMATS[letter]?.lua} end`).join('\n')}

  local function withLine(text, id, line)
    local from = string.find(text, '\\n' .. id .. '|', 1, true)
    if not from then return text .. line end
    local next = string.find(text, '\\n', from + 1, true)
    return string.sub(text, 1, from - 1) .. line .. (next and string.sub(text, next) or '')
  end

  local ifApplied, ifRefused = live, live
  for i = 6, #change, 3 do
    operation, cost = change[i], change[i + 1]
    local plan = change[i + 2]
    local id, settings, expected, blockMs = plan[1], plan[2], plan[3], plan[4]
    local head = '\\n' .. id .. '|'
    local from, to = string.find(live, head, 1, true)
    local keepUntil, blockedUntil, stored, conversion, before, lineEnd = '0', '0', settings, '', ''
    if from then
      keepUntil, blockedUntil, stored, conversion, before, lineEnd = string.match(live, '^(%d+)|(%d+)|([^|]*)|([^|]*)|([^\\n]*)()', to + 1)
    end
    if expected and (stored ~= settings or (expected ~= true and not (from and conversion == expected))) then
      return '${REPLY.outdated}' .. live
    end
    local family = string.byte(id, -1)
    local fits, body, mattersUntil = (${families.map((letter) => `family == ${letter.charCodeAt(0)} and ${letter}`).join(' or ')})(before, plan, conversion)
    if fits == nil then return '${REPLY.handedBack}' .. live end

    if operation == 'consume' then
      if blockMs > 0 and tonumber(blockedUntil) > now then
        fits = false
      elseif blockMs > 0 and not fits then
        local times = string.format('%d|%d|', math.max(tonumber(keepUntil), now + blockMs + ${GRACE_MS}), now + blockMs)
        ifRefused = withLine(ifRefused, id, head .. times .. stored .. '|' .. conversion .. '|' .. before)
        prolong = true
      end
      refused = refused or not fits
    elseif operation == 'reset' then
      blockedUntil = '0'
    end
    if not expected and operation ~= 'refund' then stored, conversion = settings, '' end
    if tonumber(keepUntil) < mattersUntil + ${GRACE_MS} then
      keepUntil, prolong = string.format('%d', mattersUntil + ${2 * GRACE_MS}), true
    end
    local line = head .. keepUntil .. '|' .. blockedUntil .. '|' .. stored .. '|' .. conversion .. '|' .. body
    ifApplied = from == 1 and lineEnd > #live and i == 6 and line or withLine(ifApplied, id, line)
  end

  local text, keepUntil = refused and ifRefused or ifApplied
  if lines and not refused then
    for id, rest in pairs(lines) do text = withLine(text, id, '\\n' .. id .. '|' .. rest) end
  end
  if prolong and text ~= live then ${PROLONG}
  end
  if fields and not refused then
    local pairsToSet = {'live', text}
    for field, value in pairs(fields) do
      pairsToSet[#pairsToSet + 1] = field
      pairsToSet[#pairsToSet + 1] = value
    end
    redis.call('HSET', KEYS[1], unpack(pairsToSet))
    if forgetBefore then ${FORGET}
    end
  elseif text ~= live or not refused then
    redis.call('HSET', KEYS[1], 'live', text)
  end
  local lasting = ${MAKE_LAST}
  -- A span and not a moment, so that the server's clock plays no part.
  if keepUntil and not lasting then redis.call('PEXPIRE', KEYS[1], string.format('%d', keepUntil - now)) end
  local verdict = refused and '${REPLY.refused}' or '${REPLY.applied}'
  if not inspects then return verdict .. text end
  ${INSPECT}
  return verdict .. findings .. text`;

const LETTERS = Object.keys(FORMATS);
/** By the set of families, with a bit for each. */
const applyScripts: Script[] = [];

/** Lua builds every function of a script on every call, so a script holds only the families that the change has. */
export function applyScript({ counters }: Change): Script {
  let bits = 0;
  for (const { id } of counters) bits |= 1 << LETTERS.indexOf(id.slice(-1));
  applyScripts[bits] ??= script(applySource(LETTERS.filter((_, index) => bits & (1 << index))));
  return applyScripts[bits] as Script;
}

/**
 * Prepares the change for the settings that `seen` shows, or for the limit's own where it shows none. The script checks
 * that they are the stored ones. Returns nothing if a counter must be converted first.
 */
export function planOf(asked: Change, seen: RedisItem, inspects: boolean): string | undefined {
  const { now, chargedAt, holder } = asked;
  let plans = `[${now},${chargedAt},${holder === undefined ? false : JSON.stringify(holder)},${lasts(asked)},${inspects}`;
  for (const counter of asked.counters) {
    const plan = counterPlanOf(counter, changeFor(asked, counter), seen);
    if (plan === undefined) return undefined;
    plans += plan;
  }
  return `${plans}]`;
}

function counterPlanOf({ id, limit }: Counter, change: Change, seen: RedisItem): string | undefined {
  const { operation, cost, now } = change;
  const format = formatOf(id);
  const known = ownSettings.get(limit) ?? rememberSettings(limit, format, now);
  const dependent = format.dependsOnSettings(change);
  const stored = dependent ? seen.stateUnderOther(id, known.settings) : undefined;
  const { last } = known;
  if (stored === undefined && last?.id === id && last.operation === operation && last.cost === cost) return last.plan;
  if (stored && converts(change) && algorithmOf(limit).convert(limit, stored, now) !== stored) return undefined;
  // Other settings hold only while their conversion is recent, so the script checks that too.
  const expected = stored ? [format.settings(stored), format.conversion(stored)] : [known.settings, dependent];
  const numbers = format.numbers(limit, stored ?? known.own, change);
  const plan = `,"${operation}",${cost},${JSON.stringify([id, ...expected, limit.blockMs ?? 0, ...numbers])}`;
  if (stored === undefined && format.isTimeless) known.last = { id, operation, cost, plan };
  return plan;
}

/** Addresses are countless and nobody is billed by them, so their keys always expire. */
export function lasts({ counters }: Change): boolean {
  return counters.every(({ limit }) => limit.by !== 'ip');
}

/** Working a rate out takes longer than the rest of a plan. */
const ownSettings = new WeakMap<Limit, OwnSettings>();

interface OwnSettings {
  readonly own: State;
  readonly settings: string;
  last?: Pick<Change, 'operation' | 'cost'> & { readonly id: string; readonly plan: string };
}

function rememberSettings(limit: Limit, format: Format, now: number): OwnSettings {
  const own = algorithmOf(limit).empty(limit, now);
  const found = { own, settings: format.settings(own) };
  ownSettings.set(limit, found);
  return found;
}

function script(source: string): Script {
  return { source, sha: createHash('sha1').update(source).digest('hex') };
}
