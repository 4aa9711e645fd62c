// Plays one scene of dashboard.js or dashboard_on_call.js in headless Chromium.
// Usage: browser.js SCENE URL CHROMIUM PICTURE_FOLDER PODREG [OPTION..]
"use strict";
const assert = require("node:assert/strict");
const {execFileSync} = require("node:child_process");
const path = require("node:path");
const {chromium} = require("playwright-core");
const scenes = {...require("./dashboard.js"), ...require("./dashboard_on_call.js")};

const [scene, url, executablePath, pictures, program, ...options] = process.argv.slice(2);
const PATIENCE_MS = 30000;

function toolsFor(page) {
  const texts = (selector) => page.locator(selector).allInnerTexts();
  return {
    page,
    texts,
    // Has dashboard_test.cc change something, and does not wait for it.
    need: (what) => console.log(`need ${what}`),
    podreg: (...words) => execFileSync(program, [...options, ...words], {encoding: "utf8"}),
    get: async (route) => (await fetch(url + route)).json(),
    // As a reader does. Each version has its calls that were ok, and those that failed.
    async report(service, versions, pinned = false) {
      const calls = Object.entries(versions).map(([version, [ok, failed]]) => {
        return {service, version, pinned, ok, failed};
      });
      const body = JSON.stringify({reporter: String(Math.random()), serial: 1, calls});
      const headers = {"Content-Type": "application/json"};
      assert.equal((await fetch(`${url}v1/calls`, {method: "POST", headers, body})).status, 200);
    },
    shows: (selector, text) =>
      page.waitForFunction(
        ([selector, text]) =>
          [...document.querySelectorAll(selector)].some((element) =>
            element.innerText.replace(/\s+/g, " ").includes(text),
          ),
        [selector, text],
        {polling: 20},
      ),
    async newTab() {
      const tab = await page.context().newPage();
      await tab.goto(url);
      return toolsFor(tab);
    },
    search: (query) => page.fill("#search", query),
    picture: (name) => page.screenshot({path: path.join(pictures, name), fullPage: true}),
    // Waits until `read` gives `expected`.
    async becomes(read, expected) {
      for (const end = Date.now() + PATIENCE_MS; ; await page.waitForTimeout(20)) {
        try {
          return assert.deepEqual(await read(), expected);
        } catch (error) {
          if (Date.now() > end) throw error;
        }
      }
    },
  };
}

async function main() {
  const browser = await chromium.launch({
    executablePath,
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--disable-background-networking",
      "--disable-component-update",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
  try {
    const tabs = await browser.newContext({viewport: {width: 1280, height: 640}});
    const problems = [];
    tabs.on("weberror", (error) => problems.push(error.error().stack));
    tabs.on("request", (request) => request.url().startsWith(url) || problems.push(request.url()));
    tabs.setDefaultTimeout(PATIENCE_MS);
    const page = await tabs.newPage();
    await page.goto(url);
    try {
      await page.locator("#totals", {hasText: "node"}).waitFor();
      await scenes[scene](toolsFor(page));
    } catch (error) {
      console.error(problems, (await page.innerText("body")).slice(0, 3000));
      throw error;
    }
    assert.deepEqual(problems, []);
  } finally {
    await browser.close();
  }
}
main();
