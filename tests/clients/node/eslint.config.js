import js from "@eslint/js";

// The type checker knows the browser's names, and finds any that is wrong.
export default [js.configs.recommended, { rules: { "no-undef": "off" } }];
