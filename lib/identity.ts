import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import { type ApiKeyIdentityOptions, apiKeyIdentity, gatewayApiKeyIdentity } from './identities/api-key';
import { type CognitoIdentityOptions, cognitoIdentity } from './identities/cognito';
import type { IdentityDefinition } from './identities/definition';
import { type AuthorizerIdentityOptions, delegateIdentity } from './identities/delegate';
import { type IamIdentityOptions, iamIdentity } from './identities/iam';
import { type JwtIdentityOptions, jwtIdentity } from './identities/token';

/**
 * How a caller is authenticated, and named as a tenant and a user.
 *
 * Behind the proxy, a method keeps its own authorizer, and the identity reads what that has verified.
 */
export class Identity {
  /** A key issued with the `cdk-rate-limiter` CLI, and looked up in the table by its SHA-256. */
  public static apiKey(options: ApiKeyIdentityOptions = {}): Identity {
    return new Identity(apiKeyIdentity(options));
  }

  /** A signed JSON Web Token from any OpenID Connect provider. */
  public static jwt(options: JwtIdentityOptions = {}): Identity {
    return new Identity(jwtIdentity(options));
  }

  /** A token from a Cognito user pool. Takes over from a Cognito authorizer, and keeps each method's scopes. */
  public static cognito(options: CognitoIdentityOptions = {}): Identity {
    return new Identity(cognitoIdentity(options));
  }

  /** Whoever your own Lambda authorizer allows. Takes over from the authorizer that calls the same function. */
  public static authorizer(handler: IFunction, options: AuthorizerIdentityOptions): Identity {
    return new Identity(delegateIdentity(handler, options));
  }

  /**
   * One of API Gateway's own keys, which API Gateway checks against the stage's usage plans.
   *
   * The tenant is the one of `addTenant`, or else the key's id. The user is the key.
   */
  public static gatewayApiKey(): Identity {
    return new Identity(gatewayApiKeyIdentity());
  }

  /** Whoever signs a request that the method's IAM authorization allows. Only behind the proxy. */
  public static iam(options: IamIdentityOptions = {}): Identity {
    return new Identity(iamIdentity(options));
  }

  /** Anyone. Such a caller has no plan, and can be limited by `LimitBy.IP` and `LimitBy.SERVICE`. */
  public static anonymous(): Identity {
    return new Identity({ kind: 'anonymous', bind: () => ({ policy: { kind: 'anonymous' } }) });
  }

  /** @internal */
  public readonly _definition: IdentityDefinition;

  private constructor(definition: IdentityDefinition) {
    this._definition = definition;
  }
}
