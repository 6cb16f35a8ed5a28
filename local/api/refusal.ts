interface ResponseDefaults {
  readonly status: number;
  readonly message: string | null;
  readonly errorType: string;
}

function defaults(status: number, message: string | null, errorType: string): ResponseDefaults {
  return { status, message, errorType: `${errorType}Exception` };
}

/** Every gateway response type, and how API Gateway answers when it is not customized. */
export const RESPONSE_TYPES = {
  ACCESS_DENIED: defaults(403, 'User is not authorized to access this resource', 'AccessDenied'),
  API_CONFIGURATION_ERROR: defaults(500, 'Internal server error', 'InternalServerError'),
  AUTHORIZER_CONFIGURATION_ERROR: defaults(500, null, 'AuthorizerConfiguration'),
  AUTHORIZER_FAILURE: defaults(500, null, 'AuthorizerConfiguration'),
  BAD_REQUEST_BODY: defaults(400, 'Invalid request body', 'BadRequest'),
  BAD_REQUEST_PARAMETERS: defaults(400, 'Missing required request parameters', 'BadRequest'),
  DEFAULT_4XX: defaults(400, 'Bad request', 'BadRequest'),
  DEFAULT_5XX: defaults(502, 'Internal server error', 'InternalServerError'),
  EXPIRED_TOKEN: defaults(403, 'The security token included in the request is expired', 'ExpiredToken'),
  INTEGRATION_FAILURE: defaults(504, 'Network error communicating with endpoint', 'InternalServerError'),
  INTEGRATION_TIMEOUT: defaults(504, 'Endpoint request timed out', 'InternalServerError'),
  INVALID_API_KEY: defaults(403, 'Forbidden', 'Forbidden'),
  INVALID_SIGNATURE: defaults(403, 'Invalid signature', 'InvalidSignature'),
  MISSING_AUTHENTICATION_TOKEN: defaults(403, 'Missing Authentication Token', 'MissingAuthenticationToken'),
  QUOTA_EXCEEDED: defaults(429, 'Limit Exceeded', 'LimitExceeded'),
  REQUEST_TOO_LARGE: defaults(413, 'Request Too Long', 'RequestTooLarge'),
  RESOURCE_NOT_FOUND: defaults(404, 'Not Found', 'NotFound'),
  THROTTLED: defaults(429, 'Too Many Requests', 'TooManyRequests'),
  UNAUTHORIZED: defaults(401, 'Unauthorized', 'Unauthorized'),
  UNSUPPORTED_MEDIA_TYPE: defaults(415, 'Unsupported Media Type', 'UnsupportedMediaType'),
  WAF_FILTERED: defaults(403, 'Forbidden', 'Forbidden'),
} as const;

export type ResponseType = keyof typeof RESPONSE_TYPES;

interface RefusalDetails extends Partial<ResponseDefaults> {
  /** For the developer's log. The caller is told no more than API Gateway would tell. */
  readonly reason?: string;
}

/** Ends a request with a gateway response. */
export class Refusal extends Error {
  constructor(
    readonly type: ResponseType,
    readonly details: RefusalDetails = {},
  ) {
    super(type);
  }
}
