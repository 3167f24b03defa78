# The recipe of the default model, and the paper's question asked of its base.
# See docs/models.md, which says which photos of COCO it had.
name: captioner
device: auto
threads: 1
compare: [base, tokens, tokens_segments, segments, fewer_pixels]

data:
  limit: {train: 3000, val: 500, test: 500}

regions: {things: light, stuff: light, shards: 2, min_stuff_area: 0.005}
segmenters:
  light: {detector_size: 320, encoder_size: 224}

methods:
  base:
    name: SmolVLM-256M as it comes
    extends: smolvlm
    train: false
    decoding: {beam: 1}
  tokens:
    name: Grid
    extends: smolvlm
    # A third of COCO's captions lack a capital or a full stop.
    xe: {as_sentences: true}
  tokens_segments:
    name: Grid and segments
    extends: tokens
    attend: [[grid], [things, stuff]]
  segments:
    name: Segments and 4 global tokens
    extends: tokens_segments
    settings: {cells: 2}
  fewer_pixels:
    name: Grid at 384 pixels
    extends: tokens
    settings: {size: 384}

claims:
  - {claim: Segments add to the grid, method: tokens_segments, baseline: tokens}
  - {claim: Segments beat the grid, method: segments, baseline: tokens}
  - {claim: Segments add truth to the grid, method: tokens_segments, baseline: tokens, measure: CHAIRi}
  - {claim: Segments invent less than the grid, method: segments, baseline: tokens, measure: CHAIRi}
