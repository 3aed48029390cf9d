// The report's style sheet. Paper gets the light colours.
#pragma once

#include <string_view>

namespace wick::training::report {

inline constexpr std::string_view style = R"css(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1a1f29; --soft: #5d6675;
  --rule: #e3e6eb; --axis: #b4bac5; --blue: 37 106 220; --orange: 226 104 22; --green: 16 140 112; }
@media screen and (prefers-color-scheme: dark) {
  :root { --page: #0f1217; --card: #181c24; --ink: #e8ebf0; --soft: #9aa3b2;
    --rule: #2a303b; --axis: #505969; --blue: 96 156 255; --orange: 250 146 70; --green: 62 200 165; }
}
.blue { --hue: var(--blue); }
.orange { --hue: var(--orange); }
.green { --hue: var(--green); }

* { box-sizing: border-box; margin: 0; -webkit-print-color-adjust: exact; print-color-adjust: exact; }
body { max-width: 1120px; margin: auto; padding: 40px 24px; background: var(--page); color: var(--ink);
  font: 15px/1.45 Inter, system-ui, -apple-system, "Segoe UI", Roboto, Helvetica, Arial, sans-serif;
  font-variant-numeric: tabular-nums; overflow-wrap: anywhere; }
body > header { margin-bottom: 24px; }
h1 { margin: 2px 0 4px; font-size: 28px; line-height: 1.2; letter-spacing: -.01em; }
h2 { font-size: 15px; }
header p, .note, dt, small, th { color: var(--soft); font-weight: 400; }
.kicker { font-size: 12px; font-weight: 600; letter-spacing: .08em; text-transform: uppercase; }

.figures, .cards { display: grid; gap: 16px; margin-bottom: 16px; }
.figures { grid-template-columns: repeat(auto-fit, minmax(140px, 1fr)); }
.cards { grid-template-columns: 1fr 1fr; }
.figures div, section { min-width: 0; padding: 16px 20px; background: var(--card);
  border: 1px solid var(--rule); border-radius: 10px; break-inside: avoid; }
.figures div { padding: 14px 12px 14px 16px; }
.figures dd { font-size: clamp(22px, 2.3vw, 27px); font-weight: 600; line-height: 1.3; }
.figures small { display: block; }
section:last-child:nth-child(odd), .cards:has(.wide) section { grid-column: 1 / -1; }
section header { display: flex; flex-wrap: wrap; gap: 0 16px; align-items: baseline;
  justify-content: space-between; margin-bottom: 12px; }
section header p, .note, dt, small { font-size: 13px; }
.key::before { content: ""; display: inline-block; width: 16px; margin-right: 6px; vertical-align: middle;
  border-top: 2px solid rgb(var(--hue)); }
.key + .key { margin-left: 10px; }

.plot { height: 250px; padding: 8px 12px 42px 68px; }
.plot > svg { display: block; width: 100%; height: 100%; }
svg { overflow: visible; }
text { fill: var(--soft); font-size: 12px; text-anchor: middle; }
text.up { text-anchor: end; }
line { stroke: var(--rule); shape-rendering: crispEdges; }
line.axis { stroke: var(--axis); }
path { fill: none; stroke: rgb(var(--hue)); stroke-width: 2; stroke-linecap: round; stroke-linejoin: round;
  vector-effect: non-scaling-stroke; }
path.faint, .faint::before { stroke-width: 1; opacity: .3; }
.tips rect { fill: transparent; }
.tips circle { fill: rgb(var(--hue)); stroke: var(--card); stroke-width: 1.5; opacity: 0; }
.tips g:hover circle, .dots circle { opacity: 1; }

.mistakes { display: grid; grid-template-columns: repeat(auto-fill, minmax(230px, 1fr)); gap: 16px; }
figure { min-width: 0; font-size: 13px; break-inside: avoid; }
figure div { display: flex; gap: 2px; margin-bottom: 6px; }
figure img { width: calc(50% - 1px); aspect-ratio: 1; object-fit: contain; background: var(--page); }
figure img:first-child { border-top-left-radius: 6px; border-bottom-left-radius: 6px; }
figure img:last-child { border-top-right-radius: 6px; border-bottom-right-radius: 6px; }
figure p { display: flex; gap: 10px; justify-content: space-between; color: var(--soft); white-space: nowrap; }
figure p > * { overflow: hidden; text-overflow: ellipsis; }
figure small { flex: 1; min-width: 25%; font-size: inherit; text-align: right; }
figure .answer { color: var(--ink); font-size: 14px; }
.answer span { flex: none; color: rgb(var(--orange)); font-weight: 600; }

table { width: 100%; font-size: 13px; }
.scroll { overflow-x: auto; }
.tall { max-height: 690px; }
.cards:not(:has(.matrix)) .tall { max-height: 350px; }
.tall th { position: sticky; top: 0; background: var(--card); }
.matrix { border-spacing: 2px; font-size: 12px; white-space: nowrap; }
.matrix td[class] { height: 30px; min-width: 2em; padding: 0 2px; border-radius: 3px; text-align: center; }
.matrix td[style] { background: rgb(var(--hue) / calc(.05 + .5 * var(--share))); }
.matrix .none { color: var(--axis); }
.matrix span { display: block; max-width: min(9em, 18vw); overflow: hidden; text-overflow: ellipsis; }
.matrix [scope=row] { width: 1%; padding-right: 6px; text-align: right; }
.matrix [scope=row] span { width: max-content; margin-left: auto; }
.matrix [scope=col] { width: 10%; vertical-align: bottom; }
.matrix [scope=col] span { margin: 0 auto 4px; }
.wide [scope=col] { width: 5%; }
.cards:has(.wide) [scope=row] span { max-width: min(18em, 22vw); }
.upright [scope=col] span { max-height: 9em; writing-mode: vertical-rl; transform: rotate(180deg); }
.list { border-collapse: collapse; }
.list th, .list td { padding: 6px 12px 6px 0; text-align: left; }
.list tr + tr { border-top: 1px solid var(--rule); }
.list .count { width: 1%; text-align: right; white-space: nowrap; }
.list .count:last-child { min-width: 96px; padding-right: 6px; }
.bar { background: linear-gradient(rgb(var(--hue) / .3) 0 0) right / calc(100% * var(--share)) 20px no-repeat; }
.scores td.bar { min-width: 96px; background-size: calc((100% - 8px) * var(--share)) 20px; }
.scores .count + .count { padding: 6px 6px 6px 14px; }

.facts div { display: grid; grid-template-columns: 11.5em 1fr; gap: 12px; padding: 5px 0; font-size: 13px;
  border-top: 1px solid var(--rule); break-inside: avoid; }
.facts dd { white-space: pre-wrap; }
.flags { margin-top: 12px; columns: 290px; column-gap: 28px; }
.flags dt, .flags dd { font: 12px/19px ui-monospace, Menlo, Consolas, monospace; }

@media (min-width: 1100px) {
  .mistakes:has(> :last-child:is(:nth-child(3), :nth-child(6), :nth-child(9))) { grid-template-columns: repeat(3, 1fr); }
  .mistakes:has(> :last-child:is(:nth-child(5), :nth-child(10))) { grid-template-columns: repeat(5, 1fr); }
}
@media screen and (max-width: 820px) {
  body { padding: 24px 12px; }
  h1 { font-size: 22px; }
  .figures, .cards { gap: 10px; margin-bottom: 10px; }
  .cards { grid-template-columns: 1fr; }
  .figures div:last-child:nth-child(odd) { grid-column-end: span 2; }
  .figures div, section { padding: 12px; }
  .matrix { border-spacing: 1px; font-size: 10px; }
  .mistakes { grid-template-columns: repeat(auto-fill, minmax(150px, 1fr)); gap: 14px; }
  figure p:not(.answer) > * { display: block; text-align: left; }
  figure p:not(.answer) { display: block; }
  .list .count:last-child, .scores td.bar { min-width: 0; }
  .list.wide tr > :not(.count) { display: block; }
  .list.wide tr > :not(.count, :first-child)::before { content: "→ "; color: var(--soft); }
}
@media print {
  body { padding: 0; background: none; zoom: .68; }
  .cards .scroll.scroll { max-height: none; overflow: visible; }
}
)css";

}  // namespace wick::training::report
