// One Lambda instance: loads a bundle, and calls it as often as the parent asks. Plain JavaScript, so that no loader is
// measured with it.
const { CONTEXT, eventFor, requireAdmitted } = require('./event.cjs');

const { bundle, routes, tenants, warmUp, backend } = JSON.parse(process.argv[2]);

const started = performance.now();
const { handler } = require(bundle);
let index = 0;

async function call(backendMs = 0) {
  const body = backend && JSON.stringify({ ms: backendMs, used: backend.used });
  requireAdmitted(await handler(eventFor({ route: index % routes, tenant: index % tenants, body }), CONTEXT));
  index++;
}

async function serve(calls) {
  const times = [];
  const before = process.cpuUsage();
  while (times.length < calls) {
    const sentAt = performance.now();
    await call(backend?.ms);
    times.push(performance.now() - sentAt);
  }
  const { user, system } = process.cpuUsage(before);
  return { cpuMicros: (user + system) / calls, wallMs: times.sort((a, b) => a - b)[Math.floor(calls / 2)] };
}

function heapMb() {
  globalThis.gc();
  return process.memoryUsage().heapUsed / 2 ** 20;
}

async function main() {
  await call();
  const coldMs = performance.now() - started;
  while (index <= warmUp) await call();
  process.on('message', async ({ calls }) => process.send(calls ? await serve(calls) : heapMb()));
  process.on('disconnect', () => process.exit(0));
  process.send(coldMs);
}

main();
