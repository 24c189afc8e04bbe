// This is CommonJS because require, unlike import, finds the packages that deploy/e2e/tools/with installs outside the checkout.
const js = require('@eslint/js');
const globals = require('globals');

const page = 'services/api/internal/web/static';

module.exports = [
  {
    // The scripts from before the project had this linter. Any other is checked.
    ignores: [
      `${page}/{api,app,chart,dom,format,parts,theme}.js`,
      `${page}/views/{dead-letters,incident,incidents,overview,pipeline,pods,sign-in,silences}.js`,
    ],
  },
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'no-shadow': 'error', 'no-var': 'error', 'prefer-const': 'error' } },
  { files: [`${page}/**/*.js`], languageOptions: { globals: globals.browser } },
  { files: ['examples/**/*.js'], languageOptions: { globals: globals.nodeBuiltin } },
];
