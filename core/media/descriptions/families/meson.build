shipped_entries = ''
families = [
  'blazeface', 'blazeface-back', 'blazeface-full-range', 'centerface', 'classifier', 'coco', 'coco-90', 'damo-yolo',
  'damo-yolo-legacy', 'deeplab', 'deepstream-rt-detr', 'deepstream-yolo', 'deepstream-yolo-split', 'detector', 'detr',
  'detr-coco', 'efficientdet-lite-raw', 'efficientdet-raw', 'embedder', 'face-mesh', 'face-mesh-attention',
  'fastestdet', 'gtcrn', 'hand-landmarks', 'hrnet', 'imagenet', 'landmarks-retail', 'mediapipe-palm',
  'mediapipe-pose', 'movenet', 'movenet-multipose', 'nanodet', 'nanodet-plus', 'person-reidentification', 'picodet',
  'picodet-decoded', 'picodet-nms', 'pose-landmarks', 'posenet', 'ppocr', 'ppyoloe', 'ppyoloe-nms', 'retinaface',
  'rt-detr', 'rt-detr-deployed', 'rtmpose', 'scrfd', 'scrfd-keypoints', 'segmenter', 'selfie-segmentation',
  'silero-vad', 'silero-vad-8k', 'ssd', 'tf-object-detection', 'tf-ssd', 'tf-ssd-fpn-raw', 'tf-ssd-raw', 'tf2-ssd',
  'ultraface', 'ultraface-raw', 'vehicle-attributes', 'visual-wake-words', 'vitpose', 'yolo-classify',
  'yolo-end-to-end', 'yolo-nas', 'yolo-nas-flat', 'yolo-nas-nms', 'yolo-rt-detr', 'yolo-rt-detr-scores',
  'yolo-semantic', 'yolov5', 'yolov5-p6-raw', 'yolov5-raw', 'yolov7-raw', 'yolov8', 'yolox', 'yunet',
]
foreach family : families
  shipped_entries += 'Family{"' + family + '", R"toml(' + import('fs').read(family + '.toml') + ')toml"},\n'
endforeach
configure_file(input: 'shipped.inc.in', output: 'shipped.inc', configuration: {'entries': shipped_entries})
