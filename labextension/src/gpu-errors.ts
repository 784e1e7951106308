/** Whether a cell's outputs look like a GPU error. Only a check can say what is behind one. */

import type { IError, IOutput, IStream } from '@jupyterlab/nbformat';

const ABOUT_A_GPU = [
  /cuda|nvidia|(^|[^a-z])(gpus?|rocm|hip|mps|xpu|cupy|ptx|oom)([^a-z\d]|$)/,
  /cudnn|cublas|cufft|cusolver|cusparse|curand|cupti|\bcuinit|dnn library/,
  /[nr]ccl|nvml|nvrtc|nvvm|nvcc|nvjitlink|nvinfer|ptxas|libdevice|amdhip|hiperror|libhsa/,
  /on the same device|jit compilation failed/
];
/** Slips in the code, whatever the names in them: `df["gpu"]`, `[1].cuda()`. */
const SLIP = /^((Name|UnboundLocal|Key|Syntax|Indentation|Type)Error|AttributeError(?!: module))/;
/** These say nothing themselves, so the line that raised them counts: `gpus[0]`. */
const WORDLESS = /^(AssertionError|IndexError)$/;
/** As Python prints an exception, in a chain of them or in a script's output. */
const EXCEPTION_LINE = /^[\w.]*(Error|Exception): .*/gm;
const RAISING_LINE = /^-*> *\d+ .*/m;
const DATA_FILE = /\.(csv|json|txt|parquet|pkl|pth?|npy|ya?ml)\b/;
// eslint-disable-next-line no-control-regex
const COLOUR = /\x1b\[[\d;]*m/g;
/** Of a long output only the end is read, and of a long message only the start. */
const LIMIT = 20_000;
const MESSAGE_LIMIT = 2000;

function plain(text: string | string[], separator: string): string {
  return [text].flat().join(separator).slice(-LIMIT).replace(COLOUR, '');
}

function messagesIn(output: IOutput): string[] {
  if (output.output_type === 'stream') {
    return plain((output as IStream).text, '').match(EXCEPTION_LINE) ?? [];
  }
  if (output.output_type !== 'error') {
    return [];
  }
  const { ename, evalue, traceback } = output as IError;
  const text = plain(traceback, '\n');
  const raisedBy = WORDLESS.test(ename) ? (text.match(RAISING_LINE) ?? []) : [];
  return [`${ename}: ${evalue}`, ...(text.match(EXCEPTION_LINE) ?? []), ...raisedBy];
}

/** A folder or a data file may be called anything. */
function telltaleWords(message: string): string {
  const words = message.slice(0, MESSAGE_LIMIT).toLowerCase().split(/\s+/);
  return words.map(word => (DATA_FILE.test(word) ? '' : word.split(/[/\\]/).at(-1))).join(' ');
}

export function hasGpuError(outputs: IOutput[]): boolean {
  return outputs
    .flatMap(messagesIn)
    .filter(message => !SLIP.test(message))
    .map(telltaleWords)
    .some(words => ABOUT_A_GPU.some(pattern => pattern.test(words)));
}
