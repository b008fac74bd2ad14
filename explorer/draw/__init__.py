"""Pictures. No pass draws anything: these modules read the IRs and the passes' decisions.

A stage's diagram:

    model        boxes, cards and edges
    colours      one colour for each axis
    graph        the view of a graph
    nests        the layout that every later stage shares
    structured   the view of map-reduces
    buffered     the same, under what in-place lowering did
    loops        the view of loops, and of their C
    schedule     the view of steps, and of a dependence
    sparse       a merge lattice, and a cycle of loops
    stages       any stage, through whichever of those views suits it
    render       from the model to DOT, SVG and PNG

Pictures of cells, and of runs:

    grids        tensors as grids of boxes
    cells        which cell each iteration reads
    walks        a scatter or a gather, one element at a time
    routines     which worker and lane folds what
    cursors      one step of a sparse run
    playback     a recorded run, for player.js
    plans        a memory plan's listing, before and after
    lifetimes    which value is in which buffer, and when

The linked viewer:

    html         small pieces of HTML that show in any notebook
    links        one name for a thing, wherever it is shown
    provenance   the links of each part of each IR
    source       the learner's Python, with links
    listings     a stage's text, its index maps and the C, with links
    diff         what changed between two texts
    viewer       the linked panes, with viewer.js and viewer.css
    panes        what goes in each pane, for a compilation
    page         every stage in one offline page
"""
