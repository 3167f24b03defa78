# The paper's claims again, with DINOv2 and three seeds, on a part of Flickr8k. See docs/results.md.
name: claims
device: auto
threads: 1
seeds: [0, 1, 2]
compare: [detection, instance, panoptic_single, panoptic, transformer, three]

data: {source: flickr8k, limit: {train: 1200, val: 150, test: 1000}}
grounding: {min_count: 10}

regions: {things: light, stuff: light, shards: 2, min_stuff_area: 0.005}
segmenters:
  light: {detector_size: 320, encoder_size: 224}
features:
  default: {backbone: facebook/dinov2-small, size: 224}

# Small, since there are 15 models to train.
decoder: {embedding: 128, hidden: 128, attention: 64, dropout: 0.2, standardise: true}
xe:
  epochs: 8
  batch_images: 12
  learning_rate: 6.0e-3
  rate_decay: 0.9
  decay_every: 1
  weight_decay: 0.2
  label_smoothing: 0.1
  ema: 1.2
  sampling_max: 0
decoding: {beam: 3, length_penalty: 0.5}

methods:
  detection: {self_critical: false}
  instance: {self_critical: false}
  panoptic_single: {self_critical: false}
  panoptic: {self_critical: false}
  transformer:
    self_critical: false
    settings: {layers: 2, heads: 4, expansion: 2}
    decoder: {embedding: 128, hidden: 128, dropout: 0.1}
    xe: {learning_rate: 3.0e-3}
  three: {name: PanopticSegAtt (ensemble), ensemble: [panoptic], seeds: [0, 1, 2]}

outside:
  resnet: {name: PanopticSegAtt (ResNet-50; all photos), results: docs/flickr8k/panoptic.seed0.xe.json}

claims:
  - {claim: Masks beat boxes, method: instance, baseline: detection}
  - {claim: Stuff helps, method: panoptic_single, baseline: instance}
  - {claim: Dual attention helps, method: panoptic, baseline: panoptic_single}
  - {claim: Masks point better, method: instance, baseline: detection, measure: pointing}
  - {claim: Stuff points better, method: panoptic_single, baseline: instance, measure: pointing}
  - {claim: Dual attention points better, method: panoptic, baseline: panoptic_single, measure: pointing}
  - {claim: A Transformer does better, method: transformer, baseline: panoptic}
  - {claim: An ensemble does better, method: three, baseline: panoptic}
  - {claim: DINOv2 makes up for fewer photos, method: panoptic, baseline: resnet}
