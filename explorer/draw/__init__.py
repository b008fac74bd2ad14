"""Pictures. No pass draws anything: these modules read the IRs and the passes' decisions.

model        boxes, cards and edges
colours      one colour for each axis
graph        the view of a graph
structured   the view of map-reduces
buffered     the same, under what in-place lowering did
plans        a memory plan's listing, before and after
lifetimes    which value is in which buffer, and when
loops        the view of loops, and of their C
schedule     the view of steps, and of a dependence
sparse       a merge lattice, and a cycle of loops
playback     a recorded run, for player.js
render       from the model to DOT, SVG and PNG
html         small pieces of HTML that show in any notebook
links        one name for a thing, wherever it is shown
provenance   the links of each part of each IR
source       the learner's Python, with links
listings     a stage's text, its index maps and the C, with links
diff         what changed between two texts
viewer       the linked panes, with viewer.js and viewer.css
page         every stage in one offline page
"""
