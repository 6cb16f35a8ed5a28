import type { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { AwsV4Signer } from 'aws4fetch';
import { type QuotaThresholdDetail, THRESHOLD_EVENT } from '../../core/policy/thresholds';

type Publish = (details: readonly QuotaThresholdDetail[], signal: AbortSignal) => Promise<void>;

interface PutEventsReply {
  readonly __type?: string;
  readonly FailedEntryCount?: number;
  readonly Entries?: readonly { readonly ErrorCode?: string }[];
}

/** The most that one call takes. */
export const MAX_EVENTS = 10;

/**
 * Sends to the default bus of the client's account and Region. The SDK's client for EventBridge would lengthen every
 * cold start, and be one more package for users to install, for the sake of one rare call.
 */
export function eventBus(client: DynamoDBClient): Publish {
  return async (details, signal) => {
    const [region, credentials] = await Promise.all([client.config.region(), client.config.credentials()]);
    const { source: Source, detailType: DetailType } = THRESHOLD_EVENT;
    const { url, ...request } = await new AwsV4Signer({
      ...credentials,
      url: await endpointOf(client, region),
      method: 'POST',
      headers: { 'Content-Type': 'application/x-amz-json-1.1', 'X-Amz-Target': 'AWSEvents.PutEvents' },
      body: JSON.stringify({
        Entries: details.map((detail) => ({ Source, DetailType, Detail: JSON.stringify(detail) })),
      }),
      service: 'events',
      region,
    }).sign();
    const response = await fetch(url, { ...request, signal });
    const reply = (await response.json()) as PutEventsReply;
    if (response.ok && !reply.FailedEntryCount) return;
    const code = reply.__type ?? reply.Entries?.find(({ ErrorCode }) => ErrorCode)?.ErrorCode;
    throw new Error(`EventBridge did not take the event: ${response.status} ${code}.`);
  };
}

/** A client of a local table must never lead to AWS itself. */
async function endpointOf({ config }: DynamoDBClient, region: string): Promise<string> {
  const { AWS_ENDPOINT_URL_EVENTBRIDGE: own, AWS_ENDPOINT_URL: common, AWS_ENDPOINT_URL_DYNAMODB: table } = process.env;
  const given = await config.endpoint?.();
  const ofTable = given ? `${given.protocol}//${given.hostname}:${given.port ?? ''}` : table;
  const local = /^http:/.test(ofTable ?? '') ? ofTable : undefined;
  const regional = (): string => {
    const { url } = config.endpointProvider({ Region: region, UseFIPS: false, UseDualStack: false });
    return url.href.replace('//dynamodb.', '//events.');
  };
  return own || (given && local) || common || local || regional();
}
