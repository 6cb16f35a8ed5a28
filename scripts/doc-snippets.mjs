import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';

/** What a snippet may take for granted. */
const GIVEN = `
declare const stack: import('aws-cdk-lib').Stack;
declare const api: import('aws-cdk-lib/aws-apigateway').RestApi;
declare const limiter: import('cdk-rate-limiter').RateLimiter;
declare const partnerAuthorizerFunction: import('aws-cdk-lib/aws-lambda').IFunction;
declare const httpApi: import('aws-cdk-lib/aws-apigatewayv2').HttpApi;
type Fn = import('aws-cdk-lib/aws-lambda').Function;
declare const chat: Fn, login: Fn, billing: Fn, worker: Fn;
declare const queue: import('aws-cdk-lib/aws-sqs').Queue;
declare const vpc: import('aws-cdk-lib/aws-ec2').IVpc, cacheGroup: import('aws-cdk-lib/aws-ec2').ISecurityGroup;
declare const secret: import('aws-cdk-lib/aws-secretsmanager').ISecret;
declare const admin: import('cdk-rate-limiter/runtime').TenantAdmin;
declare function askModel(prompt: string | null): Promise<{ text: string; tokens: number }>;
declare function logIn(event: import('aws-lambda').APIGatewayProxyEventV2): Promise<{ statusCode: number }>;
`;

export function snippetsOf(page) {
  const text = readFileSync(page, 'utf8');
  return [...text.matchAll(/^```ts\n(.*?)^```/gms)].map(({ 1: code, index }) => ({
    name: `${basename(page, '.md')}-line-${text.slice(0, index).split('\n').length}`,
    code,
  }));
}

/** Writes every TypeScript snippet of the manual as a module of one project, and returns how many there are. */
export function writeSnippets(directory) {
  const pages = [
    'README.md',
    ...readdirSync('docs')
      .filter((file) => file.endsWith('.md'))
      .map((file) => `docs/${file}`),
  ];
  const snippets = pages.flatMap(snippetsOf);
  mkdirSync(directory);
  for (const { name, code } of snippets) {
    writeFileSync(join(directory, `${name}.mts`), code.replace(/\(this,/g, '(stack,'));
  }
  writeFileSync(join(directory, 'given.d.ts'), GIVEN);
  const compilerOptions = {
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    module: 'preserve',
    target: 'es2023',
    types: ['node'],
  };
  writeFileSync(join(directory, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  return snippets.length;
}
