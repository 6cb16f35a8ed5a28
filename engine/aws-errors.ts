import { NotAppliedError, StoreConfigurationError, StoreUnavailableError } from './stores/store';

interface SdkError extends Error {
  readonly code?: unknown;
  readonly $metadata?: { readonly httpStatusCode?: number };
  /** Older SDKs give only this for a reply that is not JSON, such as a gateway's page. */
  readonly $response?: { readonly statusCode?: number };
}

/** The service turned the call away for now. */
const TURNED_AWAY = /Throttl|ThroughputExceeded|LimitExceeded|TooManyRequests|Conflict/;
const NEVER_CONNECTED = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|ENETUNREACH|EHOSTUNREACH)$/;
const BROKEN_CONNECTION = /^(E[A-Z]+|HPE_\w+|UND_ERR_\w+|ERR_(SOCKET|STREAM)_\w+|TimeoutError|AbortError)$/;

/** Sorts the error of a call to AWS. Whatever is not a fault of the service or the network is ours to put right. */
export function storeErrorOf(cause: SdkError): StoreUnavailableError {
  const status = cause.$metadata?.httpStatusCode ?? cause.$response?.statusCode;
  const codes = [cause.name, cause.code, (cause.cause as SdkError | undefined)?.code].map(String);
  const message = `The store failed: ${cause}`;
  if (TURNED_AWAY.test(cause.name) || codes.some((code) => NEVER_CONNECTED.test(code))) {
    return new NotAppliedError(message, { cause });
  }
  const isFault =
    status === undefined
      ? codes.some((code) => BROKEN_CONNECTION.test(code))
      : status < 300 || status >= 500 || status === 408 || status === 429;
  if (isFault) return new StoreUnavailableError(message, { cause });
  return new StoreConfigurationError(`The store is not set up to work: ${cause}`, { cause });
}
