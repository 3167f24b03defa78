# All of Flickr8k with every method, at sizes that suit a CPU. Settings were chosen on validation.
name: flickr8k
device: auto
threads: 1
compare: [encoder_decoder, soft, hard, grid, grid_dinov2, detection, instance, panoptic_single, panoptic]

data: {source: flickr8k}
# The default suits Flickr30k, which has four times the photos.
grounding: {min_count: 25}

regions: {things: light, stuff: light, shards: 4, min_stuff_area: 0.005}
segmenters:
  light: {detector_size: 320, encoder_size: 224}

features:
  default: {backbone: timm/resnet50.a1_in1k, max_side: 384}
  dinov2: {backbone: facebook/dinov2-small, cells: 8}

# Figures are validation CIDEr from one run each. Weight decay, label smoothing and light dropout
# reach 52.3 with greedy captions, against 48.2 for 7 epochs with a dropout of 0.4 in their place.
decoder: {embedding: 256, hidden: 256, attention: 64, dropout: 0.25, standardise: true}
xe:
  epochs: 10
  batch_images: 30
  learning_rate: 4.0e-3
  rate_decay: 0.9
  decay_every: 1
  weight_decay: 0.3
  label_smoothing: 0.1
  ema: 1.2
# As in coco-cpu.yaml, which gives the reason.
scst: {epochs: 3, batch_images: 20, learning_rate: 1.0e-4, baseline: others, temperature: 0.5, dropout: false}
# Worth 2 points over beam 2 without a penalty. Beam 5 gains nothing, and a penalty of 1 costs BLEU.
decoding: {beam: 3, length_penalty: 0.5}

methods:
  detection: {self_critical: false}
  instance: {self_critical: false}
  panoptic_single: {self_critical: false}
  soft: &show_attend_tell
    decoder: {dropout: 0.4}
    xe: {epochs: 7, weight_decay: 0.2, keep_best: bleu4, patience: 3, clip: 5}
  hard:
    <<: *show_attend_tell
    decoding: {location: expected}  # 55.0, against 52.1 for the likeliest location.
  grid_dinov2:
    name: GridAtt (DINOv2)
    model: updown
    attend: [[grid]]
    recipe: dinov2
    decoder: {dropout: 0.4}
    xe: {epochs: 9, weight_decay: 0.2}
