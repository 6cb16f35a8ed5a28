// esbuild keeps all that a package's index exports once a lazily loaded module imports it. These two are all that we use.
export { InvokeCommand } from '../node_modules/@aws-sdk/client-lambda/dist-es/commands/InvokeCommand.js';
export { LambdaClient } from '../node_modules/@aws-sdk/client-lambda/dist-es/LambdaClient.js';
