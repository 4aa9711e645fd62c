// What a user does with the dashboard. dashboard_test.cc sets up a scene, and browser.js plays it.
"use strict";
const assert = require("node:assert/strict");

const toggleOf = (page, name) =>
  page.locator(".toggle", {has: page.getByText(name, {exact: true})});

// For each element, the boxes of the lines that its text takes.
const linesOf = (locator) =>
  locator.evaluateAll((elements) =>
    elements.map((element) => {
      const range = document.createRange();
      range.selectNodeContents(element);
      return [...new Set([...range.getClientRects()].map((box) => Math.round(box.bottom)))].length;
    }),
  );

exports.linesOf = linesOf;

exports.churn = async ({page, need, shows, texts, becomes}) => {
  await page.locator("td.address", {hasText: "127.0.0.1:7000"}).selectText();
  need("a deleted pod");
  await shows("#totals", "2 services, 2 nodes");
  await shows("#changes", "delete steady");
  assert.equal(await page.evaluate(() => getSelection().toString().trim()), "127.0.0.1:7000");

  // The rows of "busy" come and go above this button, so it moves.
  const toggle = toggleOf(page, "steady");
  const nextChange = async () => {
    const before = await page.innerText("#totals");
    await page.waitForFunction(
      (text) => document.getElementById("totals").innerText !== text,
      before,
    );
  };
  need("churn");
  await nextChange();
  await toggle.evaluate((button) => {
    window.presses = window.clicks = 0;
    button.addEventListener("pointerdown", () => ++window.presses);
    button.addEventListener("click", () => ++window.clicks);
  });
  for (let click = 0; click < 20; ++click) await toggle.click({delay: 170});
  const [presses, clicks] = await page.evaluate(() => [window.presses, window.clicks]);
  assert.ok(presses >= 20);
  assert.equal(clicks, 20);
  assert.equal(await toggle.getAttribute("aria-expanded"), "true");

  await page.focus("#search");
  for (const name of ["busy", "steady", "Show all"]) {
    await page.keyboard.press("Tab");
    await nextChange();
    assert.ok((await page.evaluate(() => document.activeElement.innerText)).startsWith(name), name);
  }
  await page.keyboard.press("Enter");
  await becomes(() => texts(":focus"), ["Show less"]);
};

exports.notLive = async ({page, need, podreg, get, shows, search, texts, becomes}) => {
  const sorted = (claims) =>
    claims.map((claim) => `${claim.namespace}/${claim.pod}: ${claim.reason}`).sort();
  const onPage = () =>
    page
      .locator("#not-live li")
      .evaluateAll((items) =>
        items
          .map(
            (item) =>
              `${item.querySelector(".pod").innerText}: ${item.querySelector(".reason").innerText}`,
          )
          .sort(),
      );
  const explain = (name) =>
    sorted(JSON.parse(podreg("explain", name, "-o", "json")).filter((claim) => !claim.live));
  const agree = async (pods) => {
    const explained = [...explain("orders"), ...explain("shop/pay")].sort();
    assert.deepEqual(
      explained.map((line) => line.match(/\/(.*?):/)[1]),
      pods,
    );
    await becomes(async () => sorted(await get("v1/not-live")), explained);
    await becomes(onPage, explained);
  };
  await page.locator("#not-live").getByRole("button", {name: "Show more"}).click();
  await agree([
    "cordoned",
    "corrupt",
    "dialect",
    "half-labelled",
    "kratos",
    "pending",
    "unlabelled",
    "unready",
  ]);
  need("other faults");
  await shows("#not-live", "/late");
  await agree(["cordoned", "corrupt", "half-labelled", "kratos", "late", "pending", "unlabelled"]);

  assert.match(
    await page.locator("#not-live li", {has: page.locator(".cordoned")}).innerText(),
    /leaks memory/,
  );
  assert.deepEqual(await texts(".toggle .cordoned"), ["1 cordoned"]);
  await search("shop/pay");
  assert.deepEqual(await onPage(), explain("shop/pay"));
  assert.equal((await texts(".service")).length, 1);
  await search("nothing");
  assert.deepEqual(await texts("#not-live .note"), ["None matches."]);
};

exports.content = async ({page, shows, search, texts}) => {
  assert.deepEqual(await texts("tr"), [], "so many services start closed");
  await search("127.0.0.1:90");
  assert.equal((await texts("td.address")).length, 10, "every match is open");
  assert.deepEqual(
    await texts(".toggle strong"),
    Array.from({length: 10}, (_, index) => `plain-${index + 1}`),
  );

  await search("rich");
  assert.deepEqual(await texts("dd > .pairs .pair"), ["team=shop", "tier=gold"]);
  assert.deepEqual((await texts("td.metadata .pair")).slice(1), ["tier=silver", "z=last"]);
  assert.match(
    (await texts(".endpoint"))[0],
    /^Orders\.Call0 \(Request \{sku string\}\) → \(Reply\)\s+stream=false$/,
  );
  for (const query of ["tier=gold", "silver", "Orders.Call9", "sku", "needle"]) {
    await search(query);
    assert.deepEqual(await texts(".toggle strong"), ["rich"], query);
    assert.ok((await page.innerText(".versions")).includes(query), query);
  }

  await search("rich");
  const long = page.locator("td.metadata .pair").first();
  assert.ok((await long.innerText()).length < 300);
  await long.getByRole("button", {name: "Show all"}).click();
  assert.equal(
    await long.locator("> bdi").innerText(),
    `${"x".repeat(1500)}needle${"y".repeat(1500)}`,
  );

  await search("");
  await shows(".toggle", "and 19 more versions");
  await toggleOf(page, "many").click();
  await page.getByRole("button", {name: "Show more (5 left)"}).click();
  assert.deepEqual(
    await texts(".version .name"),
    Array.from({length: 25}, (_, minor) => `1.${minor}`),
  );

  await search("odd");
  await shows("#services", "<img src=x onerror=alert(1)>");
  await shows("#services", "<b>bold</b>");
  assert.equal(await page.locator("main img, main b").count(), 0);
  const boxes = await page
    .locator("td.metadata bdi")
    .evaluateAll((texts) =>
      texts.map((text) => ({text: text.innerText, ...text.getBoundingClientRect().toJSON()})),
    );
  assert.deepEqual(
    boxes.slice(0, 6).map((box) => box.text),
    ["a", "\\u2069\\u202eabc", "b", "שלום", "א", "1"],
  );
  boxes
    .slice(1)
    .forEach((box, index) =>
      assert.ok(
        box.top >= boxes[index].bottom || box.left >= boxes[index].right - 0.5,
        `${box.text} is out of order`,
      ),
    );
};

exports.traffic = async ({page, need, podreg, get, shows, texts, becomes}) => {
  const onPage = () =>
    page
      .locator("tbody tr")
      .evaluateAll((rows) =>
        Object.fromEntries(
          rows
            .map((row) => [row.cells[0].innerText, row.cells[1].innerText])
            .filter(([, share]) => share !== "–"),
        ),
      );
  const agree = async (target, query, versions) => {
    const table = podreg("route", target).matchAll(/^(127\S+) .*? ([\d.]+%)/gm);
    await becomes(
      onPage,
      Object.fromEntries([...table].map(([, address, share]) => [address, share])),
    );
    await becomes(() => texts(".part strong"), versions);
    const [{nodes}] = await get(`v1/routes${query}`);
    assert.deepEqual(
      nodes.map(({id, percent, ...shared}) => shared),
      JSON.parse(podreg("route", target, "-o", "json")),
    );
  };
  // Each namespace has a plan of its own.
  await becomes(() => texts(".part strong"), ["90%", "100%", "10%"]);
  await shows(".part", "100% of calls in another");
  assert.equal((await onPage())["127.0.0.2:2"], "100%");
  await shows(".problem", "is not an IP address");

  // One id in two namespaces is two nodes.
  assert.equal((await texts("td.pod")).filter((pod) => pod.includes("/canary")).length, 2);
  const [, other, own] = await texts("#namespace option");
  await page.selectOption("#namespace", own);
  await agree(`orders(namespace=${own})`, `?namespace=${own}`, ["90%", "10%"]);
  assert.deepEqual(await texts("#not-live .pod"), []);
  need("a policy");
  await shows(".problem", "is not a time");
  await agree(`orders(namespace=${own})`, `?namespace=${own}`, ["75%", "25%"]);
  need("a cordoned canary");
  await shows("#not-live", "it is cordoned: slow");
  await agree(`orders(namespace=${own})`, `?namespace=${own}`, ["100%"]);

  need("another cordon");
  await shows("#changes", "delete orders 1");
  await page.selectOption("#namespace", other);
  await agree(`orders(namespace=${other})`, `?namespace=${other}`, ["100%"]);
  assert.deepEqual([...(await texts("#not-live li")), ...(await texts("#changes li"))], []);

  need("a silent kubelet");
  await shows("#not-live", "its kubelet has stopped reporting");
  await shows("td.address", "not live");
  await becomes(() => texts("td.share"), ["100%"]);
};

exports.layout = async ({page, need, report, shows, picture}) => {
  need("a canary");
  await shows("#changes", "create orders 1.5.0");
  await shows("#not-live", "it is cordoned");
  await shows(".part", "10%");
  await shows("#totals", "6 nodes");
  await report("orders", {"1.4.2": [1795, 2], "1.5.0": [106, 97]});
  await shows(".calls", "47.8% failed");
  await picture("dashboard.png");
  need("long names");
  await shows("#totals", "36 nodes");
  for (const width of [1280, 1000, 800, 390]) {
    await page.setViewportSize({width, height: 800});
    await picture(`dashboard-${width}.png`);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
    assert.ok(
      (await page.locator("#not-live li").first().boundingBox()).y < 400,
      `"Not live" at ${width} px`,
    );
    assert.equal(Math.max(...(await linesOf(page.locator(".port")))), 1, `ports at ${width} px`);
    assert.equal(
      Math.max(...(await linesOf(page.locator("td.address", {hasText: "127."})))),
      1,
      `addresses at ${width} px`,
    );
    assert.ok(
      Math.max(...(await linesOf(page.locator("td.pod > bdi")))) <= 2,
      `pods at ${width} px`,
    );
  }
};

exports.gaps = async ({page, need, shows, search, texts, becomes}) => {
  const feed = async () =>
    (await texts("#changes li")).map((text) =>
      text
        .replace(/\d\d:\d\d:\d\d/g, "T")
        .replace(/\s+/g, " ")
        .replace(/ \S+\/.*/, ""),
    );
  assert.deepEqual(await texts("#changes .note"), ["None seen since this page opened."]);
  need("a first pod");
  await becomes(feed, ["T create first 1"]);
  await search("nothing");
  assert.deepEqual(await texts("#changes .note"), ["No match among the last 1 change."]);
  await search("");

  need("no podregd");
  await shows("#banner", "podregd cannot be reached");
  assert.deepEqual(await feed(), [
    "Changes since T may be missing: no connection to podregd.",
    "T create first 1",
  ]);
  need("podregd again");
  await shows("#services", "missed");
  await page.locator("#banner").waitFor({state: "hidden"});
  need("a last pod");
  await becomes(feed, [
    "T create last 1",
    "Changes from T to T may be missing: no connection to podregd.",
    "T create first 1",
  ]);

  need("an outage");
  await shows("#banner", "The view is stale since");
  await page.setViewportSize({width: 1280, height: 200});
  const coveredAt = await page.evaluate(() => {
    const banner = document.getElementById("banner");
    const heading = document.querySelector(".toggle");
    scrollTo(0, heading.getBoundingClientRect().top);
    const {left, top} = heading.getBoundingClientRect();
    return [top < 1, document.elementFromPoint(left + 60, 10) === banner];
  });
  assert.deepEqual(coveredAt, [true, true], "the banner is over a heading that is scrolled under it");
  await shows("#totals", "3 services");
  need("a recovery");
  await page.locator("#banner").waitFor({state: "hidden"});
  assert.equal((await feed())[0], "Changes from T to T may be missing: podregd's view was stale.");
};

exports.large = async ({page, shows, search}) => {
  await shows("#totals", "5,000 nodes");
  assert.ok((await page.locator("*").count()) < 2000, "the page draws a bounded number of rows");
  await page.getByRole("button", {name: "Show more (4,975 left)"}).click();
  await shows("button", "4,875 left");
  await search("BIG node-4321");
  await shows("#totals", "1 service, 1 node found");
  await shows("td", "node-4321");
};
