// Builds the widget and the JupyterLab extension. With --check, says whether they are fresh.
// The builder's file names differ between folders, so freshness goes by a stamp of the sources.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { build, transform } from "esbuild";

const STAMP = "../nbfeed/static/sources.sha256";
const BANNER = "/*! Generated from labextension/src. Includes Preact (MIT), (c) Jason Miller. */";

const sources = readdirSync("src", { recursive: true }).map((name) => `src/${name}`);
const hash = createHash("sha256");
for (const name of [...sources.sort(), "build.mjs", "package.json", "package-lock.json"]) {
  if (statSync(name).isFile()) hash.update(`${name}\0${readFileSync(name)}\0`);
}
const stamp = `${hash.digest("hex")}\n`;

const cssAsText = {
  name: "css-as-text",
  setup(bundler) {
    bundler.onLoad({ filter: /\.css$/ }, async ({ path }) => {
      const { code } = await transform(readFileSync(path), { loader: "css", minify: true });
      return { contents: code, loader: "text" };
    });
  },
};

if (process.argv.includes("--check")) {
  if (readFileSync(STAMP, "utf8") !== stamp) {
    console.error("The committed front end is stale. Run `npm run build` in labextension.");
    process.exit(1);
  }
} else {
  const shared = { bundle: true, format: "esm", target: "es2022", minify: true };
  Object.assign(shared, { banner: { js: BANNER }, plugins: [cssAsText] });
  await build({
    ...shared,
    entryPoints: ["src/hosts/widget.ts"],
    outfile: "../nbfeed/static/widget.js",
  });
  await build({
    ...shared,
    entryPoints: ["src/hosts/lab/index.ts"],
    outfile: "lib/lab.js",
    external: ["@jupyterlab/*", "@lumino/*"],
  });
  execFileSync("jupyter-builder", ["build", "."], { stdio: "inherit" });
  writeFileSync(STAMP, stamp);
}
