// An OpenID Connect provider on loopback. Arguments: its port, the client's redirect URI, and a JSON file
// of each person's claims, which is read again for every request. Any name in that file can sign in.
import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const [port, redirectUri, peopleFile] = process.argv.slice(2);
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
const client = { redirect_uris: [redirectUri] };

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    { ...client, client_id: "ctxadmin", client_secret: "a secret for tests" },
    { ...client, client_id: "public", token_endpoint_auth_method: "none" },
  ],
  claims: { profile: ["preferred_username"], email: ["email"], groups: ["groups", "realm_access"] },
  cookies: { keys: ["a key for tests"] },
  jwks: { keys: [key] },
  pkce: { required: () => true },
  // Its own pages load a font from the internet.
  features: { devInteractions: { enabled: false }, rpInitiatedLogout: { enabled: false } },
  renderError: (context, answer) => (context.body = answer),
  findAccount: (context, sub) => ({
    accountId: sub,
    claims: () => ({ sub, ...JSON.parse(readFileSync(peopleFile))[sub] }),
  }),
});

provider.use(async (context, next) => {
  if (!context.path.startsWith("/interaction/")) return next();
  if (context.method === "GET") {
    context.body = `<!doctype html><link rel="icon" href="data:,"><form method="post">
      <label>Person <input name="person"></label><button>Continue</button></form>`;
    return;
  }
  const accountId = new URLSearchParams(await text(context.req)).get("person");
  const { params } = await provider.interactionDetails(context.req, context.res);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = accountId ? { login: { accountId }, consent: { grantId: await grant.save() } } : { error: "access_denied" };
  context.redirect(await provider.interactionResult(context.req, context.res, result));
});

provider.listen(Number(port), "127.0.0.1");
