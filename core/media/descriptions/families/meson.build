shipped_entries = ''
families = [
  'arcface', 'arcface-mxnet', 'blazeface', 'blazeface-back', 'blazeface-full-range', 'centerface', 'classifier',
  'coco', 'coco-90', 'damo-yolo', 'damo-yolo-legacy', 'deeplab', 'deepstream-rt-detr', 'deepstream-yolo',
  'deepstream-yolo-split', 'depth-anything', 'detector', 'detr', 'detr-coco', 'efficientdet-lite-raw',
  'efficientdet-raw', 'embedder', 'face-mesh', 'face-mesh-attention', 'fastestdet', 'gtcrn', 'hand-landmarks',
  'hrnet', 'imagenet', 'landmarks-retail', 'luma-super-resolution', 'mediapipe-palm', 'mediapipe-pose', 'movenet',
  'movenet-multipose', 'nanodet', 'nanodet-plus', 'openwakeword', 'openwakeword-embedding', 'openwakeword-features',
  'optical-flow', 'person-reidentification', 'picodet', 'picodet-decoded', 'picodet-nms', 'pose-landmarks',
  'posenet', 'ppocr', 'ppocr-cls', 'ppocr-det', 'ppyoloe', 'ppyoloe-nms', 'restoration', 'retinaface',
  'robust-video-matting', 'rt-detr', 'rt-detr-deployed', 'rtmpose', 'scrfd', 'scrfd-keypoints', 'segmenter',
  'selfie-segmentation', 'silero-vad', 'silero-vad-8k', 'ssd', 'super-resolution', 'tf-object-detection', 'tf-ssd',
  'tf-ssd-fpn-raw', 'tf-ssd-raw', 'tf2-ssd', 'ultraface', 'ultraface-raw', 'vehicle-attributes',
  'visual-wake-words', 'vitpose', 'yamnet', 'yolo-classify', 'yolo-end-to-end', 'yolo-nas', 'yolo-nas-flat',
  'yolo-nas-nms', 'yolo-rt-detr', 'yolo-rt-detr-scores', 'yolo-semantic', 'yolov5', 'yolov5-p6-raw', 'yolov5-raw',
  'yolov7-raw', 'yolov8', 'yolox', 'yunet',
]
foreach family : families
  shipped_entries += 'Family{"' + family + '", R"toml(' + import('fs').read(family + '.toml') + ')toml"},\n'
endforeach
configure_file(input: 'shipped.inc.in', output: 'shipped.inc', configuration: {'entries': shipped_entries})
