//! Some servers redirect `folder/index.html` to `folder`, from where relative links would miss.

if (location.protocol.startsWith("http") && !/(\/|\.html)$/.test(location.pathname)) {
  history.replaceState(history.state, "", `${location.pathname}/${location.search}${location.hash}`);
}
// The latest report is also a folder nearer to the site's own page.
if (/\/latest\/[^/]*$/.test(location.pathname)) document.getElementById("all-runs")?.setAttribute("href", "../index.html");
