# All of Flickr8k with every method, at sizes that suit a CPU.
name: flickr8k
device: auto
threads: 1
compare: [encoder_decoder, soft, hard, grid, detection, instance, panoptic_single, panoptic]

data: {source: flickr8k}

regions: {things: light, stuff: light, shards: 4, min_stuff_area: 0.005}
segmenters:
  light: {detector_size: 320, encoder_size: 224}

features:
  default: {backbone: timm/resnet50.a1_in1k, max_side: 224}

decoder: {embedding: 256, hidden: 256, attention: 64, standardise: true}
xe: {epochs: 10, batch_images: 20, rate: 3.0e-3, decay_every: 1}
scst: {epochs: 3, batch_images: 20, rate: 1.0e-4, baseline: others, temperature: 0.5, dropout: false}

methods:
  detection: {self_critical: false}
  instance: {self_critical: false}
  panoptic_single: {self_critical: false}
  soft: {xe: {keep_best: bleu4, patience: 3, clip: 5}}
  hard: {xe: {keep_best: bleu4, patience: 3, clip: 5}}
