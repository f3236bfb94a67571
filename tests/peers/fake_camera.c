/* Aravis's fake GigE Vision camera, replaying a capture. Aravis implements GVCP and GVSP; this file adds
 * frame data, a fixed-period clock, and the shutter and regions of fake_camera.xml.
 *
 *   fake_camera XML SERIAL SAMPLES BANDS BELT WHITE DARK EPOCH_US
 *
 * With no arguments it is Aravis's camera unchanged. The three files are 16-bit BIL, at an exposure of
 * 200 us. Each line on standard input is a command:
 *   empty, white   selects the target; the empty belt is BELT's first line
 *   play           replays BELT once, and then the empty belt
 *   loop           replays BELT repeatedly, as if it had run since EPOCH_US
 *   jam N          the closed shutter transmits N% of the light
 *   lamp N         sets the lamp intensity to N%
 *   loss N         drops N packets in 10,000
 *   pulses N       enables (1) or disables (0) the pulses on the trigger input
 * The response to each command is the current frame count.
 */
#include <arv.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { START = 0x1000, HEIGHT = 0x1004, PERIOD_US = 0x1008, TRIGGER = 0x100c, CLOSE = 0x1010,
       OPEN = 0x1014, REGIONS_ON = 0x1018, REGION_Y = 0x1100, REGION_H = 0x1200, MAX_REGIONS = 32 };
enum { EMPTY, WHITE, PLAY, LOOP };

static ArvFakeCamera *camera;
static const guint16 *belt, *white, *dark;
static gsize sample_count, band_count, belt_line_count;
static gint64 epoch_us;
static guint32 rows[4096], row_count;
static atomic_int target, is_shutter_closed, leak_percent, lamp_percent = 100, has_pulses = 1, restarted;
static atomic_long played_line_count, frame_count;

static guint32 read_register(guint32 address) {
  guint32 value = 0;
  arv_fake_camera_read_register(camera, address, &value);
  return value;
}

static void write_register(guint32 address, guint32 value) { arv_fake_camera_write_register(camera, address, value); }

static guint8 *pack_pixel_pair(guint8 *out, guint32 a, guint32 b, ArvPixelFormat format) {
  switch (format) {
  case 0x01080001: /* Mono8 */
    *out++ = a, *out++ = b;
    break;
  case 0x010c0047: { /* Mono12p: a bit stream, least significant bit first */
    guint32 bits = a | b << 12;
    *out++ = bits, *out++ = bits >> 8, *out++ = bits >> 16;
    break;
  }
  case 0x010c0006: /* Mono12Packed: the low nibbles share the middle byte */
    *out++ = a >> 4, *out++ = (a & 15) | (b & 15) << 4, *out++ = b >> 4;
    break;
  default:
    *out++ = a, *out++ = a >> 8, *out++ = b, *out++ = b >> 8;
  }
  return out;
}

/* Sleeps until the next exposure and returns its index. After a stall, frames are sent late, as if buffered. */
static gint64 wait_for_exposure(gint64 period_us) {
  static gint64 frame_index;
  gint64 now_us = g_get_real_time();
  frame_index = atomic_exchange(&restarted, 0) ? (now_us - epoch_us) / period_us + 1 : frame_index + 1;
  g_usleep(MAX(epoch_us + frame_index * period_us - now_us, period_us / 3));
  return frame_index;
}

static void fill_frame(ArvBuffer *buffer, void *unused, guint32 exposure_us, guint32 gain, ArvPixelFormat format) {
  gint64 period_us = read_register(PERIOD_US), frame_index = wait_for_exposure(period_us), line = 0;
  if (target == LOOP) line = frame_index % belt_line_count;
  if (target == PLAY && played_line_count < (long)belt_line_count) line = played_line_count++;
  const guint16 *source = target == WHITE ? white : belt + line * band_count * sample_count;
  float light = exposure_us / 200.0f * lamp_percent / 100 * (is_shutter_closed ? leak_percent / 100.0f : 1);
  float full_scale = format == 0x01080001 ? 255 : format == 0x01100007 ? 65535 : 4095;
  guint8 *out = (guint8 *)arv_buffer_get_data(buffer, NULL);
  for (guint32 row = 0; row < row_count; row++) {
    for (gsize offset = rows[row] * sample_count, end = offset + sample_count; offset < end; offset += 2) {
      guint32 pair[2];
      for (int i = 0; i < 2; i++) pair[i] = MIN(dark[offset + i] + light * (source[offset + i] - dark[offset + i]) + 0.5f, full_scale);
      out = pack_pixel_pair(out, pair[0], pair[1], format);
    }
  }
  arv_buffer_set_timestamp(buffer, (epoch_us + frame_index * period_us) * 1000);
  frame_count++;
}

static void select_rows(void) {
  row_count = 0;
  for (int region = 0; region < (read_register(REGIONS_ON) ? MAX_REGIONS : 1); region++) {
    guint32 first = read_register(read_register(REGIONS_ON) ? REGION_Y + 4 * region : ARV_FAKE_CAMERA_REGISTER_Y_OFFSET);
    guint32 height = read_register(read_register(REGIONS_ON) ? REGION_H + 4 * region : HEIGHT);
    if (height == 0) break;
    for (guint32 row = first; row < first + height && row < band_count; row++) rows[row_count++] = row;
  }
  write_register(ARV_FAKE_CAMERA_REGISTER_HEIGHT, row_count);
}

/* Aravis's registers have no write callbacks, so this thread polls them and applies the side effects. */
static void *poll_registers(void *unused) {
  for (;; g_usleep(5000)) {
    if (read_register(CLOSE)) write_register(CLOSE, 0), is_shutter_closed = 1;
    if (read_register(OPEN)) write_register(OPEN, 0), is_shutter_closed = 0;
    int awaits_trigger = read_register(TRIGGER) && !has_pulses;
    if (read_register(ARV_FAKE_CAMERA_REGISTER_TRIGGER_MODE) && !awaits_trigger) restarted = 1;
    write_register(ARV_FAKE_CAMERA_REGISTER_TRIGGER_MODE, awaits_trigger);
    if (read_register(START)) {
      select_rows();
      restarted = 1;
      write_register(START, 0), write_register(ARV_FAKE_CAMERA_REGISTER_ACQUISITION, 1);
    }
  }
  return NULL;
}

static const guint16 *map_file(const char *path, gsize *line_count) {
  GMappedFile *file = g_mapped_file_new(path, FALSE, NULL);
  if (!file) g_error("%s cannot be read", path);
  if (line_count) *line_count = g_mapped_file_get_length(file) / (2 * sample_count * band_count);
  return (const guint16 *)g_mapped_file_get_contents(file);
}

int main(int argc, char **argv) {
  if (argc == 1) {
    arv_gv_fake_camera_new("127.0.0.1", "GV01");
    return getchar();
  }
  if (argc != 9) g_error("expected 8 arguments; see the usage in fake_camera.c");
  sample_count = atoi(argv[3]), band_count = atoi(argv[4]), epoch_us = atoll(argv[8]);
  belt = map_file(argv[5], &belt_line_count), white = map_file(argv[6], NULL), dark = map_file(argv[7], NULL);
  ArvGvFakeCamera *server = arv_gv_fake_camera_new_full("127.0.0.1", argv[2], argv[1]);
  if (!arv_gv_fake_camera_is_running(server)) g_error("cannot listen on 127.0.0.1");
  camera = arv_gv_fake_camera_get_fake_camera(server);
  write_register(ARV_FAKE_CAMERA_REGISTER_WIDTH, sample_count), write_register(HEIGHT, band_count), write_register(PERIOD_US, 40000);
  write_register(ARV_FAKE_CAMERA_REGISTER_ACQUISITION_FRAME_PERIOD_US, 1);
  arv_fake_camera_set_fill_pattern(camera, fill_frame, NULL);
  g_thread_new("registers", poll_registers, NULL);

  char text[64], command[64];
  while (fgets(text, sizeof text, stdin)) {
    int value = 0;
    sscanf(text, "%63s %d", command, &value);
    if (!strcmp(command, "empty")) target = EMPTY;
    if (!strcmp(command, "white")) target = WHITE;
    if (!strcmp(command, "play")) atomic_store(&played_line_count, 0), target = PLAY;
    if (!strcmp(command, "loop")) target = LOOP;
    if (!strcmp(command, "jam")) leak_percent = value;
    if (!strcmp(command, "lamp")) lamp_percent = value;
    if (!strcmp(command, "pulses")) has_pulses = value;
    if (!strcmp(command, "loss")) g_object_set(server, "gvsp-lost-ratio", value / 1e4, NULL);
    printf("%ld\n", (long)frame_count);
    fflush(stdout);
  }
  return 0;
}
