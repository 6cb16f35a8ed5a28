import type { IHttpApi } from 'aws-cdk-lib/aws-apigatewayv2';
import { Construct } from 'constructs';
import { checkFlags, quote } from '../../core/validate';
import { requireHttpApi } from '../inventory/api-kind';
import { HttpInventory } from '../inventory/http-inventory';
import { withInventory } from '../inventory/inventory';
import { requireResolved } from '../report';
import { HttpThrottles } from '../throttling/http-stage-settings';
import { type Throttle, validateThrottle } from '../throttling/throttle';

/** Properties of `HttpApiThrottling`. */
export interface HttpApiThrottlingProps {
  /** The API whose stages to throttle. This app must define the stages. */
  readonly api: IHttpApi;

  /**
   * The throttle that API Gateway applies to each route separately.
   *
   * @default - the stage's own settings
   */
  readonly throttle?: Throttle;

  /**
   * Throttles by route key, such as `POST /reports`, `ANY /{proxy+}` or `$default`.
   *
   * @default - none
   */
  readonly routeThrottles?: Record<string, Throttle>;

  /**
   * Lift the throttles to the stage's own, else to the default limit of an account. API Gateway keeps a throttle that
   * is merely left out, so deploy this before you remove them.
   *
   * That default is 10,000 a second, or 2,500 where the stack names a Region that starts there.
   *
   * @default false
   */
  readonly shadow?: boolean;
}

/** Throttles an HTTP API's stages and routes, for all callers together, without a function or a table. */
export class HttpApiThrottling extends Construct {
  constructor(scope: Construct, id: string, props: HttpApiThrottlingProps) {
    super(scope, id);
    requireHttpApi(props.api, 'api', 'StageThrottling');
    checkFlags({ shadow: props.shadow });
    if (props.throttle) validateThrottle('The stage throttle', props.throttle);
    const routeThrottles = new Map<string, Throttle>();
    for (const [text, throttle] of Object.entries(props.routeThrottles ?? {})) {
      const key = requireResolved("A throttle's route", text)
        .trim()
        .replace(/^([a-z]+)\s+/i, (_, verb: string) => `${verb.toUpperCase()} `);
      if (routeThrottles.has(key)) throw new Error(`The route ${quote(key)} has two throttles. Keep one.`);
      validateThrottle(`The throttle on ${quote(text)}`, throttle);
      routeThrottles.set(key, throttle);
    }
    if (!props.throttle && routeThrottles.size === 0) {
      throw new Error('There is nothing to throttle by. Give a throttle for the stage, or for some routes.');
    }
    const throttles = new HttpThrottles(props.throttle, routeThrottles, props.shadow === true);
    withInventory(this, () => new HttpInventory(props.api), {
      apply: (inventory) => throttles.apply(inventory),
      audit: (inventory) => throttles.audit(inventory),
    });
  }
}
