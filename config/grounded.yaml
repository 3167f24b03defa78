# Flickr8k with DINOv2: the grounded method beside the paper's and a grid. See docs/grounding.md.
name: grounded
device: auto
threads: 1
compare: [grid, panoptic, transformer, captions_alone, grounded, three]

data: {source: flickr8k}
grounding: {min_count: 25}

regions: {things: light, stuff: light, shards: 2, min_stuff_area: 0.005}
segmenters:
  light: {detector_size: 320, encoder_size: 224}
features:
  default: {backbone: facebook/dinov2-small, size: 224, cells: 8}

# Those of the DINOv2 grid in flickr8k.yaml, which gives the reasons.
decoder: {embedding: 256, hidden: 256, attention: 64, dropout: 0.4, standardise: true}
xe:
  epochs: 9
  batch_images: 30
  learning_rate: 4.0e-3
  rate_decay: 0.9
  decay_every: 1
  weight_decay: 0.2
  label_smoothing: 0.1
  ema: 1.2
scst: {epochs: 3, batch_images: 20, learning_rate: 1.0e-4, baseline: others, temperature: 0.5, dropout: false}
decoding: {beam: 3, length_penalty: 0.5}

methods:
  grid: {self_critical: true}
  grounded:
    xe: {boxes: true}
  captions_alone:
    name: Grounded (captions alone)
    extends: grounded
    self_critical: false
    xe: {boxes: false}
  three: {name: Grounded (three seeds), ensemble: [grounded], seeds: [0, 1, 2]}
  transformer:
    regions: {things: light_parts, stuff: light_parts}
    recipe: described
    self_critical: false
    settings: {layers: 2, heads: 4, expansion: 2}
    decoder: {embedding: 256, hidden: 256, dropout: 0.2}
    xe: {epochs: 8, learning_rate: 1.5e-3, rate_decay: 0.85}

claims:
  - {claim: Regions beat a grid, method: panoptic, baseline: grid}
  - {claim: Grounded beats a grid, method: grounded, baseline: grid}
  - {claim: Grounded points better, method: grounded, baseline: panoptic, measure: pointing}
  - {claim: Boxes teach, method: grounded, baseline: captions_alone, measure: pointing}
  - {claim: A Transformer does better, method: transformer, baseline: grounded}
  - {claim: An ensemble does better, method: three, baseline: grounded}
