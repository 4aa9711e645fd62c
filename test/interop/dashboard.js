// Drives the dashboard in headless Chromium. Usage: dashboard.js URL CHROMIUM SCREENSHOT
// It prints "need X" when it wants interop_test.cc to change something in the cluster.
"use strict";
const assert = require("node:assert/strict");
const {chromium} = require("playwright-core");

async function drive(page, url, screenshot) {
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("request", (request) => request.url().startsWith(url) || problems.push(request.url()));
  page.setDefaultTimeout(60000);
  const shows = (selector, text) => page.locator(selector, {hasText: text}).first().waitFor();

  await page.goto(url);
  await shows("#totals", "3 services, 6 nodes");
  await shows("#not-live", "the pod is Pending");
  console.log("need a rolling update");
  await shows("#feed", "create orders 1.5.0");
  await shows("#feed", "delete orders 1.4.2");
  await shows("#not-live", "the pod is not Ready");
  assert.ok(await page.locator("#banner").isHidden());
  await page.screenshot({path: screenshot});

  console.log("need markup");
  await shows("#services", "<img src=x onerror=alert(1)>");
  await shows("#feed", "<b>bold</b>");
  assert.equal(await page.locator("main img, main b").count(), 0);

  console.log("need 5000 nodes");
  await shows("#totals", "5,007 nodes");
  await page.reload();
  await shows("#totals", "5,007 nodes");
  assert.ok(await page.locator("*").count() < 2000, "the page draws a bounded number of rows");
  await page.getByRole("button", {name: "Show more (4900 left)"}).click();
  await shows("button", "4800 left");
  await page.fill("#search", "BIG node-4321");
  await shows("#totals", "1 service, 1 node found");
  await shows("td", "node-4321");

  console.log("need an outage");
  await shows("#banner", "The view is stale since");
  await shows("td", "node-4321");
  console.log("need a recovery");
  await page.locator("#banner").waitFor({state: "hidden"});
  assert.deepEqual(problems, []);
}

async function main([url, executablePath, screenshot]) {
  const browser = await chromium.launch({executablePath, args: ["--disable-gpu", "--disable-quic", "--disable-background-networking",
                                                                "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]});
  try {
    await drive(await browser.newPage({viewport: {width: 1280, height: 520}}), url, screenshot);
  } finally {
    await browser.close();
  }
}
main(process.argv.slice(2));
