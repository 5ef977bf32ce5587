import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

export default defineConfig(
  globalIgnores(["dist", "src/gen"]),
  js.configs.recommended,
  typescript.configs.recommended,
  {
    files: ["src/**"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
  {
    // lint.sh also runs this configuration from the repository's root.
    files: ["service/dashboard/page/**"],
    languageOptions: { globals: { ...globals.browser, uPlot: "readonly" } },
  },
);
