// Swagger UI. The schema's examples name a model only for a caller with the key, so it is fetched
// again once a key is given.

const SCHEMA = "openapi.json";

const examplesOf = (operation) => Object.values(operation?.requestBody?.content["application/json"]?.examples ?? {}).map(({ value }) => JSON.stringify(value, null, 2));

async function refresh({ specActions, specSelectors, oas3Actions, oas3Selectors }, key) {
  const before = specSelectors.specJson().toJS();
  const schema = await (await fetch(SCHEMA, { headers: { Authorization: `Bearer ${key}` } })).json();
  specActions.updateSpec(JSON.stringify(schema));
  // A form that is open keeps its text. If that is still an example, it gets the new one.
  for (const [path, { post }] of Object.entries(schema.paths)) {
    const at = examplesOf(before.paths[path].post).indexOf(oas3Selectors.requestBodyValue(path, "post"));
    if (at >= 0) oas3Actions.setRequestBodyValue({ value: examplesOf(post)[at], pathMethod: [path, "post"] });
  }
}

const authorize = (usual, system) => (given) => {
  usual(given);
  refresh(system, Object.values(given)[0].value);
};

SwaggerUIBundle({
  url: SCHEMA,
  dom_id: "#swagger-ui",
  deepLinking: true,
  validatorUrl: null,
  plugins: [() => ({ statePlugins: { auth: { wrapActions: { authorize } } } })],
});
