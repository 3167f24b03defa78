# The recipe of the model that ships, `grounded`, and a row that shows what boxes add.
# See docs/models.md, which says which photos of COCO it had.
name: starter
device: auto
threads: 1
compare: [captions_alone, grounded]

sources:
  flickr8k: {}
  coco: {limit: {train: 3000, val: 500, test: 500}}
grounding: {min_count: 25}
regions: {things: light_parts, stuff: light_parts, shards: 2, min_stuff_area: 0.005}

# Close to those of the DINOv2 grid in flickr8k.yaml, which gives the reasons.
decoder: {embedding: 256, hidden: 256, attention: 64, dropout: 0.3, standardise: true}
xe:
  epochs: 11
  batch_images: 30
  learning_rate: 4.0e-3
  rate_decay: 0.9
  decay_every: 1
  weight_decay: 0.2
  label_smoothing: 0.1
  ema: 1.2
  sampling_max: 0
scst: {epochs: 3, batch_images: 20, learning_rate: 2.0e-4, baseline: others, temperature: 0.5, dropout: false, ema: 0.7}
decoding: {beam: 5, length_penalty: 1}

methods:
  grounded:
    xe: {boxes: true}
    # On validation, a tenth fewer mentions are of objects that no reference names, at 0.3 CIDEr.
    decoding: {support: 2}
  # The pointer shares no weights with the decoder, so a small decoder costs no pointing.
  captions_alone:
    name: Grounded (no boxes, small decoder)
    extends: grounded
    self_critical: false
    decoder: {hidden: 32}
    xe: {boxes: false, epochs: 6}

claims:
  - {claim: Boxes teach, method: grounded, baseline: captions_alone, measure: pointing}
