import { DynamoDBClient, PutItemCommand } from '@aws-sdk/client-dynamodb';
import { MultiRegionStore } from '../../../../engine/stores/regions/multi-region-store';
import { Publisher } from '../../../../engine/stores/regions/publisher';
import { Limiter } from '../../../../runtime';
import { startDynamoDb } from '../../../support/dynamodb';

export const SYNC_MS = 2000;
const REGIONS = ['us-east-1', 'eu-west-1'];

/** Calls `listener` with each item as a write leaves it. */
function onWrite(client, listener) {
  client.middlewareStack.add(
    (next, { commandName }) =>
      async (args) => {
        const result = await next(args);
        if (/Update|Put/.test(commandName)) listener(args.input.Item ?? result.output.Attributes);
        return result;
      },
    { step: 'initialize' },
  );
}

/** A client that sends each call to the engine that holds its table. */
const routed = (...dbs) => ({
  send: (command, options) => dbs.find((db) => db.tableName === command.input.TableName).client.send(command, options),
});

/**
 * Regions on a virtual clock, each with a regional table and a replica of the global one. The regional table's stream
 * reaches the publisher every `SYNC_MS`. Whole items replicate after `lagMs`, and the last writer wins.
 */
export async function startWorld(names = REGIONS) {
  const clock = { now: 0 };
  const network = { lagMs: 0, partitioned: false };
  let inFlight = [];
  let writes = 0;
  const arrived = new WeakSet();

  const regions = await Promise.all(
    names.map(async (region) => {
      const [regional, replica] = await Promise.all([startDynamoDb(), startDynamoDb()]);
      const client = Object.assign(new DynamoDBClient({}), routed(regional, replica));
      const options = {
        client,
        tableName: regional.tableName,
        globalTableName: replica.tableName,
        keyPrefix: 'default',
        region,
        regions: names,
        syncIntervalMs: SYNC_MS,
        syncTimeoutMs: 60_000,
        clock: () => clock.now,
      };
      const store = (more = {}) => new MultiRegionStore({ ...options, ...more });
      const self = {
        name: region,
        regional,
        replica,
        options,
        store,
        cold: (more = {}) => new Limiter({ store: store(more), clock: options.clock, random: () => 0.5 }),
        publisher: new Publisher(options),
        stream: [],
        published: [],
        writtenAt: new Map(),
        publish: () => self.publisher.handle({ Records: self.stream.splice(0) }),
      };
      onWrite(regional.client, (NewImage) =>
        self.stream.push({ eventName: 'MODIFY', dynamodb: { Keys: { pk: NewImage.pk }, NewImage } }),
      );
      onWrite(replica.client, (item) => {
        if (arrived.has(item)) return;
        self.published.push(item);
        self.writtenAt.set(item.pk.S, ++writes);
        for (const to of regions) if (to !== self) inFlight.push({ to, item, sentAt: clock.now, order: writes });
      });
      return self;
    }),
  );

  async function replicate(pick = ({ sentAt }) => !network.partitioned && sentAt + network.lagMs <= clock.now) {
    const due = inFlight.filter(pick);
    inFlight = inFlight.filter((write) => !due.includes(write));
    for (const { to, item, order } of due.reverse()) {
      if (order < to.writtenAt.get(item.pk.S)) continue;
      to.writtenAt.set(item.pk.S, order);
      const Item = { ...item };
      arrived.add(Item);
      await to.replica.client.send(new PutItemCommand({ TableName: to.replica.tableName, Item }));
    }
  }
  const publish = () => Promise.all(regions.map((region) => region.publish()));

  return {
    clock,
    network,
    regions,
    publish,
    replicate,
    /** Moves the clock by a step that divides `SYNC_MS`, and does what is due. */
    async tick(ms) {
      clock.now += ms;
      if (clock.now % SYNC_MS === 0) await publish();
      await replicate();
    },
    /** Delivers everything, and lets every instance's totals grow old. */
    async settle() {
      await publish();
      await replicate(() => true);
      clock.now += SYNC_MS;
    },
    stop: () => Promise.all(regions.flatMap(({ regional, replica }) => [regional.stop(), replica.stop()])),
  };
}
