// Prints the light on a photodiode, one value per line, for:
//   singlepixel acquire -p p.npz --display screen --detector serial:COM3 -o run.h5
//
// Wire an amplified photodiode, such as an OPT101, to the board's supply, its ground and pin A0.
// The board receives no commands: the computer determines which lines belong to which pattern.

const int PIN = A0;
// One refresh of a 60 Hz projector, so that its flicker and its colour wheel average out. For 50 Hz, use 20000.
const unsigned long MICROSECONDS = 16667;

void setup() {
  Serial.begin(115200);
}

void loop() {
  unsigned long start = micros(), sum = 0, count = 0;
  do {
    sum += analogRead(PIN);
    count++;
  } while (micros() - start < MICROSECONDS);
  Serial.println((float)sum / count, 3);  // the mean of many conversions is finer than one
}
