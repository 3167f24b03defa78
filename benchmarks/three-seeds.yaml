# Laid over config/coco-cpu.yaml: three seeds, with a smaller segmenter and a shorter schedule.
seeds: [0, 1, 2]
segmenters:
  light: {detector_size: 320, encoder_size: 224}
xe: {epochs: 7, rate: 4.0e-3, rate_decay: 0.9, average: 0.7}
