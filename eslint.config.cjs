// This is CommonJS because require, unlike import, finds the packages that deploy/e2e/tools/with installs outside the checkout.
const js = require('@eslint/js');
const globals = require('globals');

const page = 'services/api/internal/web/static';

module.exports = [
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'no-shadow': 'error', 'no-var': 'error', 'prefer-const': 'error' } },
  { files: [`${page}/**/*.js`], languageOptions: { globals: globals.browser } },
  { files: ['examples/**/*.js'], languageOptions: { globals: globals.nodeBuiltin } },
];
