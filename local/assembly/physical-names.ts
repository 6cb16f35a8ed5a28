import { createHash } from 'node:crypto';

/** What a resource's name can be made from. */
interface NameSource {
  /** Unique to the resource, and the same on every start. */
  readonly seed: string;
  readonly label: string;
  readonly region: string;
  readonly account: string;
  property(name: string): string | undefined;
}

export interface PhysicalNames {
  readonly ref: string;
  readonly attributes?: Readonly<Record<string, string>>;
}

export function stableId(seed: string, length: number): string {
  return BigInt(`0x${createHash('sha512').update(seed).digest('hex')}`)
    .toString(36)
    .slice(-length);
}

export function stableUuid(seed: string): string {
  const hex = createHash('sha256').update(seed).digest('hex');
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
}

/** Makes the ARN of a function from any of the ways that Lambda lets one be named. */
export function functionArn(name: string, place: { readonly region: string; readonly account: string }): string {
  if (name.startsWith('arn:')) return name;
  return `arn:aws:lambda:${place.region}:${name.includes(':function:') ? name : `${place.account}:function:${name}`}`;
}

function generatedName({ label, seed }: NameSource): string {
  return `${label.replace(/[^\w-]/g, '').slice(0, 50)}-${stableId(seed, 12).toUpperCase()}`;
}

function named(source: NameSource, property: string, arnPrefix: string): PhysicalNames {
  const ref = source.property(property) ?? generatedName(source);
  return { ref, attributes: { Arn: `${arnPrefix}${ref}` } };
}

function table(source: NameSource): PhysicalNames {
  return named(source, 'TableName', `arn:aws:dynamodb:${source.region}:${source.account}:table/`);
}

function withId(source: NameSource, length: number, attribute: string): PhysicalNames {
  const ref = stableId(source.seed, length);
  return { ref, attributes: { [attribute]: ref } };
}

function qualifiedFunction(source: NameSource, qualifier: string): PhysicalNames {
  const ref = `${functionArn(source.property('FunctionName') ?? '', source)}:${qualifier}`;
  return { ref, attributes: { Version: qualifier, FunctionArn: ref, AliasArn: ref } };
}

const NAMES: Readonly<Record<string, (source: NameSource) => PhysicalNames>> = {
  'AWS::ApiGateway::RestApi': (source) => {
    const ref = stableId(source.seed, 10);
    return { ref, attributes: { RestApiId: ref, RootResourceId: stableId(`${source.seed}/`, 10) } };
  },
  'AWS::ApiGateway::Resource': (source) => withId(source, 6, 'ResourceId'),
  'AWS::ApiGateway::Authorizer': (source) => withId(source, 6, 'AuthorizerId'),
  'AWS::ApiGateway::Deployment': (source) => withId(source, 6, 'DeploymentId'),
  'AWS::ApiGateway::RequestValidator': (source) => withId(source, 6, 'RequestValidatorId'),
  'AWS::ApiGateway::UsagePlan': (source) => withId(source, 6, 'Id'),
  'AWS::ApiGateway::ApiKey': (source) => withId(source, 10, 'APIKeyId'),
  'AWS::ApiGateway::Stage': (source) => ({ ref: source.property('StageName') ?? stableId(source.seed, 6) }),
  'AWS::ApiGatewayV2::Api': (source) => {
    const ref = stableId(source.seed, 10);
    return {
      ref,
      attributes: { ApiId: ref, ApiEndpoint: `https://${ref}.execute-api.${source.region}.amazonaws.com` },
    };
  },
  'AWS::ApiGatewayV2::Authorizer': (source) => withId(source, 6, 'AuthorizerId'),
  'AWS::ApiGatewayV2::Integration': (source) => withId(source, 7, 'IntegrationId'),
  'AWS::DynamoDB::Table': table,
  'AWS::DynamoDB::GlobalTable': table,
  'AWS::Lambda::Function': (source) => named(source, 'FunctionName', functionArn('', source)),
  'AWS::Lambda::Version': (source) => qualifiedFunction(source, '1'),
  'AWS::Lambda::Alias': (source) => qualifiedFunction(source, source.property('Name') ?? ''),
  'AWS::IAM::Role': (source) =>
    named(source, 'RoleName', `arn:aws:iam::${source.account}:role${source.property('Path') ?? '/'}`),
  'AWS::IAM::ManagedPolicy': (source) => ({ ref: `arn:aws:iam::${source.account}:policy/${generatedName(source)}` }),
  'AWS::Logs::LogGroup': (source) =>
    named(source, 'LogGroupName', `arn:aws:logs:${source.region}:${source.account}:log-group:`),
  'AWS::Cognito::UserPool': ({ region, account, seed }) => {
    const ref = `${region}_A${stableId(seed, 8)}`;
    const ProviderName = `cognito-idp.${region}.amazonaws.com/${ref}`;
    const Arn = `arn:aws:cognito-idp:${region}:${account}:userpool/${ref}`;
    return { ref, attributes: { Arn, UserPoolId: ref, ProviderName, ProviderURL: `https://${ProviderName}` } };
  },
  'AWS::Cognito::UserPoolClient': (source) => withId(source, 26, 'ClientId'),
  'AWS::SSM::Parameter': (source) => ({
    ref: source.property('Name') ?? generatedName(source),
    attributes: {
      // Resolved only when asked for, since the value may hold something that needs a notice.
      get Value(): string {
        return source.property('Value') ?? '';
      },
      Type: source.property('Type') ?? 'String',
    },
  }),
  'AWS::WAFv2::WebACL': (source) => {
    const name = source.property('Name') ?? generatedName(source);
    const Id = stableUuid(source.seed);
    const Arn = `arn:aws:wafv2:${source.region}:${source.account}:regional/webacl/${name}/${Id}`;
    return { ref: `${name}|${Id}|REGIONAL`, attributes: { Arn, Id } };
  },
};

/** Other types whose `Ref` is a property of theirs. Scopes, claims and URLs are built from these, so they must be exact. */
const REF_PROPERTIES: Readonly<Record<string, string>> = {
  'AWS::ApiGateway::DomainName': 'DomainName',
  'AWS::ApiGateway::Model': 'Name',
  'AWS::ApiGatewayV2::DomainName': 'DomainName',
  'AWS::ApiGatewayV2::Stage': 'StageName',
  'AWS::Cognito::UserPoolDomain': 'Domain',
  'AWS::Cognito::UserPoolGroup': 'GroupName',
  'AWS::Cognito::UserPoolIdentityProvider': 'ProviderName',
  'AWS::Cognito::UserPoolResourceServer': 'Identifier',
  'AWS::Cognito::UserPoolUser': 'Username',
  'AWS::Events::EventBus': 'Name',
  'AWS::IAM::Group': 'GroupName',
  'AWS::IAM::User': 'UserName',
  'AWS::Kinesis::Stream': 'Name',
  'AWS::S3::Bucket': 'BucketName',
};

/** Invents the `Ref` and attributes that a deployment would give a resource, in the shapes AWS uses. */
export function physicalNames(type: string, source: NameSource): PhysicalNames {
  const known = NAMES[type];
  if (known) return known(source);
  const refProperty = REF_PROPERTIES[type];
  const ref = (refProperty && source.property(refProperty)) ?? generatedName(source);
  const service = type.split('::')[1]?.toLowerCase();
  return { ref, attributes: { Arn: `arn:aws:${service}:${source.region}:${source.account}:${ref}` } };
}
