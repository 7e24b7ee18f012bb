// Swagger UI.

const SCHEMA = "openapi.json";

/**
 * A server without a default model needs one named, and its examples do so only for a caller with
 * the key. This page got them before it had that, so the name is added to what it sends and shows.
 */
async function withAModel(request) {
  const { Authorization } = request.headers ?? {};
  if (!Authorization || !/\/(classify(\/\w+)?|explain)$/.test(request.url)) return request;
  try {
    const { paths } = await (await fetch(SCHEMA, { headers: { Authorization } })).json();
    const { model } = Object.values(paths["/classify"].post.requestBody.content["application/json"].examples)[0].value;
    if (model) request.body = JSON.stringify({ model, ...JSON.parse(request.body) }, null, 2);
  } catch {} // the server says what is wrong with it
  return request;
}

SwaggerUIBundle({ url: SCHEMA, dom_id: "#swagger-ui", deepLinking: true, validatorUrl: null, requestInterceptor: withAModel });
