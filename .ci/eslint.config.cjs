// The dashboard's scripts are no modules: each sees what the others declare at their top level.
const fs = require("node:fs");
const js = require("@eslint/js");
const globals = require("globals");

const folder = "results/dashboard/assets";
const scripts = fs
  .readdirSync(folder)
  .filter((name) => name.endsWith(".js"))
  .map((name) => ({ path: `${folder}/${name}`, text: fs.readFileSync(`${folder}/${name}`, "utf8") }));
const declaredIn = ({ text }) =>
  [...text.matchAll(/^(?:async )?(?:function|class|const|let) (\w+)/gm)].map((found) => found[1]);
// A page's own script calls `start`, and no other page loads it.
const isPage = ({ text }) => /^start\(/m.test(text);

module.exports = scripts.map((script) => {
  const others = scripts.filter((other) => other !== script && !(isPage(script) && isPage(other)));
  const shared = [...others.filter((other) => !isPage(other)).flatMap(declaredIn), "Plotly"];
  const isUsedElsewhere = (name) => others.some(({ text }) => new RegExp(`\\b${name}\\b`).test(text));
  // The files of data call `receive`.
  const exported = ["receive", ...(isPage(script) ? [] : declaredIn(script).filter(isUsedElsewhere))];
  return {
    files: [script.path],
    languageOptions: {
      ecmaVersion: 2023,
      sourceType: "script",
      globals: { ...globals.browser, ...Object.fromEntries(shared.map((name) => [name, "readonly"])) },
    },
    rules: {
      ...js.configs.recommended.rules,
      "no-unused-vars": ["error", { varsIgnorePattern: `^(${exported.join("|")})$` }],
      eqeqeq: ["error", "smart"],
      strict: ["error", "global"],
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
      // A run's text must stay text.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
      ],
    },
  };
});
